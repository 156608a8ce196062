"""The options of `size`, checked. Nothing heavy is imported here, since help reads it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from perflab.core import checks
from perflab.core.errors import PerflabError, suggest
from perflab.core.files import as_path

LEVELS = (
    *("file", "arch", "member", "segment", "section", "unit"),
    *("namespace", "template", "symbol", "group", "module", "dtype", "weight"),
)
DEFAULT = ("section",)
# The levels that go by the names of symbols, and the inputs that are many files.
BY_NAME = {"symbol", "namespace", "template", "group"}
COLLECTIONS = ("package", "wheel", "zip file", "folder", "CMake build")


@dataclass(frozen=True)
class Question:
    by: tuple[str, ...]
    top: int
    groups: Mapping[str, str]
    depth: int
    debug: Path | None
    graph: Path | None
    why: str | None
    cuts: tuple[str, ...]


def ask(
    by: object = DEFAULT,
    top: object = 1000,
    groups: object = None,
    depth: object = 2,
    debug: object = None,
    graph: object = None,
    why: object = None,
    cuts: object = (),
) -> Question:
    patterns = _groups(groups)
    return Question(
        _levels(by, bool(patterns)),
        checks.whole("number of rows", top),
        patterns,
        checks.whole("depth", depth),
        None if debug is None else as_path(debug, "debug file"),
        None if graph is None else as_path(graph, "graph file"),
        None if why is None else str(why),
        checks.names(cuts),
    )


def _levels(by: object, grouped: bool) -> tuple[str, ...]:
    levels = tuple(dict.fromkeys(name.lower() for name in checks.names(by))) or DEFAULT
    for level in levels:
        if level not in LEVELS:
            raise PerflabError(f"There is no breakdown by {level!r}. {suggest(level, LEVELS)}")
    if "group" in levels and not grouped:
        raise PerflabError("A breakdown by group needs one or more, as in: --group backward='Grad|Vjp'")
    if grouped and "group" not in levels:
        return ("group",) if levels == DEFAULT else ("group", *levels)
    return levels


def _groups(groups: object) -> dict[str, str]:
    if not isinstance(groups, Mapping | None):
        raise PerflabError(f"Groups come in a dict, such as {{'backward': 'Grad|Vjp'}}, not as {groups!r:.60}.")
    for name, pattern in (groups or {}).items():
        if not isinstance(pattern, str) or not pattern:
            raise PerflabError(f"The group {name!r} needs a pattern as text, such as 'Grad|Vjp'.")
        try:
            re.compile(pattern)
        except (re.error, OverflowError, RecursionError) as error:
            raise PerflabError(f"The pattern of the group {name!r} is not a regular expression: {error}.") from None
    return {str(name): pattern for name, pattern in (groups or {}).items()}
