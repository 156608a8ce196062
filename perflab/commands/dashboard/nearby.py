"""What the form's menus offer: models, data and metrics among the notebook's variables and the files nearby."""

import inspect
import itertools
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from perflab.commands.syntax.definition import Variables
from perflab.core.notebook import current_shell
from perflab.core.result import Result
from perflab.engines.protocol import Engine
from perflab.engines.registry import all_engines
from perflab.models.recorded import live_models, recorded
from perflab.workloads.samples.tables import TABLE_SUFFIXES

# What a menu shows, and the word that it puts in its field.
Offer = tuple[str, str]
_DEEPEST = 3
_MOST_LOOKED_AT = 5_000
_MOST_OFFERED = 100
_PASSED_OVER = ("node_modules", "site-packages", "__pycache__")
_ARRAYS, _TEXTS = (".npz", ".npy"), (".txt", ".jsonl")
# IPython's own, which hold the cells and their values.
_HISTORY = ("In", "Out")


def offers(variables: Variables) -> dict[str, list[Offer]]:
    """By the parameter that they are for."""
    files = [path for path in itertools.islice(_walk(), _MOST_LOOKED_AT) if os.path.isfile(path)]
    profiled = [(each, each.word(variables)) for each in live_models()]
    models = [(f"{word} ({each.name})", word) for each, word in profiled]
    calls = [(f"{word} (the inputs of {each.name})", word) for each, word in profiled if each.samples]

    def held(suits: Callable[[Any], bool]) -> list[Offer]:
        return [(f"{name} (variable)", name) for name in _names(variables, suits)]

    def ending(*suffixes: str) -> list[Path]:
        return [path for path in files if path.suffix.lower() in suffixes]

    # A folder of arrays is one set of samples.
    sets = dict.fromkeys(path.parent if path.parent.parts else path for path in ending(*_ARRAYS))
    engines = all_engines()
    return {
        "model": models
        + held(lambda each: _is_model(each, engines))
        + _paths([each for each in files if _is_model(each, engines)]),
        "samples": calls + held(_is_samples) + _paths([*sets, *ending(*TABLE_SUFFIXES)]),
        "inputs": calls + held(_is_inputs) + _paths(ending(*_ARRAYS)),
        "prompts": held(_is_prompts) + _paths(ending(*_TEXTS, *TABLE_SUFFIXES)),
        "metric": [(f"{name} (your function)", name) for name in _names(variables, _is_metric)],
    }


def notebook_variables() -> Variables:
    shell = current_shell()
    # A copy, as a cell may be running meanwhile.
    return dict(shell.user_ns) if shell else {}


def _names(variables: Variables, suits: Callable[[Any], bool]) -> Iterator[str]:
    for name, value in variables.items():
        try:
            if not name.startswith("_") and name not in _HISTORY and suits(value):
                yield name
        except Exception:
            # The user's objects may raise when they are looked at.
            continue


def _paths(paths: Sequence[Path]) -> list[Offer]:
    return sorted((path.as_posix(), path.as_posix()) for path in paths[:_MOST_OFFERED])


def _is_array(value: Any) -> bool:
    return hasattr(type(value), "dtype") and isinstance(value.shape, Sequence) and len(value.shape) > 0


def _is_inputs(value: Any) -> bool:
    parts = value.values() if isinstance(value, Mapping) else value if isinstance(value, tuple) else [value]
    return _is_array(next(iter(parts), None))


def _is_samples(value: Any) -> bool:
    """Not a generator, which one run would use up."""
    if isinstance(value, list | tuple):
        return bool(value) and _is_inputs(value[0])
    is_loader = any(each.__name__ in ("DataFrame", "DataLoader", "Dataset") for each in type(value).__mro__)
    return is_loader or _is_inputs(value)


def _is_prompts(value: Any) -> bool:
    first = value[0] if isinstance(value, list | tuple) and value else value
    return isinstance(first, str) and (first is not value or " " in first)


def _is_metric(value: Any) -> bool:
    if not inspect.isfunction(value) or value.__module__ != "__main__":
        return False
    return sum(each.default is each.empty for each in inspect.signature(value).parameters.values()) == 2


def _is_model(value: object, engines: list[Engine]) -> bool:
    if isinstance(value, Result):
        return bool(value.meta.get("output"))
    if recorded(value):
        return True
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
