"""Repeated attempts at one experiment, of which a document shows the latest."""

import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from perflab.core.result import Result, cut_short

# These say how hard to try, what to accept and where to write. They don't change what is measured.
_RETRIED = "budget|margin|tolerance|threshold|runs|output"
_FLAGS = re.compile(rf"""(?: --(?:{_RETRIED})[ =]|, (?:{_RETRIED})=)(?:"[^"]*"|'[^']*'|[^\s,)]+)""")
_ID = re.compile(r"\b[0-9a-f]{12}\b")


class Attempts(NamedTuple):
    latest: Result
    earlier: Sequence[Result] = ()


def collapsed(results: Sequence[Result]) -> list[Attempts]:
    """An attempt that was cut short doesn't take the place of a whole one. One that has notes stays too."""
    groups: dict[Hashable, list[Result]] = {}
    for result in sorted(results, key=lambda each: each.created):
        groups.setdefault(_experiment(result), []).append(result)
    shown: dict[str, Attempts] = {}
    for group in groups.values():
        whole = [each for each in group if not cut_short(each)]
        kept = [group[-1], *whole[-1:], *(each for each in group if each.meta.get("notes"))]
        shown |= {each.id: Attempts(each) for each in kept}
        shown[group[-1].id] = Attempts(group[-1], [each for each in group if each not in kept])
    return [shown[each.id] for each in results if each.id in shown]


def _experiment(result: Result) -> Hashable:
    meta = result.meta
    # An object that no variable held is written as a word in capitals, which may stand for another one each time.
    if not meta.get("command") or any(name.isupper() for name in meta.get("needs", ())):
        return result.id
    command = _FLAGS.sub("", meta["command"])
    # A model from a profile is the same one when its cell has been profiled again.
    command = _ID.sub("", command) if "model" in meta else command
    shapes = tuple(inputs["shape"]) if "shape" in (inputs := result.tables.get("inputs", {})) else ()
    return result.kind, result.name, command, str(meta.get("model")), shapes, repr(meta.get("machine"))
