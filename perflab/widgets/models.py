"""The models that there are to pick from: the notebook's variables, and the files near the working folder."""

import inspect
import itertools
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from perflab.commands.syntax.definition import Variables
from perflab.core.notebook import current_shell
from perflab.core.result import Result
from perflab.engines.protocol import Engine
from perflab.engines.registry import all_engines

_DEEPEST = 3
_MOST_LOOKED_AT = 5_000
_MOST_OFFERED = 100
_PASSED_OVER = ("node_modules", "site-packages", "__pycache__")


def notebook_variables() -> Variables:
    shell = current_shell()
    # A copy, as a cell may be running meanwhile.
    return dict(shell.user_ns) if shell else {}


def models_in(variables: Variables) -> list[str]:
    engines = all_engines()
    return [name for name, value in variables.items() if not name.startswith("_") and _is_model(value, engines)]


def models_on_disk() -> list[str]:
    engines = all_engines()
    files = (path for path in itertools.islice(_walk(), _MOST_LOOKED_AT) if _is_model(path, engines))
    return sorted(path.as_posix() for path in itertools.islice(files, _MOST_OFFERED))


def _is_model(value: object, engines: list[Engine]) -> bool:
    if isinstance(value, Result):
        return bool(value.meta.get("output"))
    if not isinstance(value, Path):
        # An engine would try any function, but few are models.
        return not inspect.isroutine(value) and any(engine.find(value) for engine in engines)
    return os.path.isfile(value) and any(_holds_model(engine, value) for engine in engines)


def _holds_model(engine: Engine, path: Path) -> bool:
    """Names such as .json and .xml are too common to go by, so a format with separate weights must have them."""
    weights = engine.weight_suffixes.get(path.suffix.lower())
    found = engine.find(path)
    return bool(found and found.model == path and (not weights or os.path.isfile(path.with_suffix(weights))))


def _walk() -> Iterator[Path]:
    """Nearest first, so that a large folder of data hides only what lies deeper."""
    folders = deque([Path()])
    while folders:
        folder = folders.popleft()
        try:
            with os.scandir(folder) as listing:
                found = [
                    (each.name, each.is_dir(follow_symlinks=False))
                    for each in itertools.islice(listing, _MOST_LOOKED_AT)
                ]
        except OSError:
            continue
        for name, is_folder in found:
            if not name.startswith(".") and name not in _PASSED_OVER:
                yield folder / name
                if is_folder and len(folder.parts) < _DEEPEST:
                    folders.append(folder / name)
