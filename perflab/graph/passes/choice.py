"""Which of perflab's own passes a command line asks for."""

from collections.abc import Iterable

from perflab.core import checks
from perflab.core.errors import PerflabError, suggest
from perflab.graph.passes.catalogue import PassSpec, catalogue, explain_absence


def pass_names(given: object) -> tuple[str, ...]:
    """Names from a list, from text with commas in it, or from functions that were made passes."""
    items = [given] if isinstance(given, str) or callable(given) else [] if given is None else given
    if not isinstance(items, Iterable):
        raise PerflabError(f"Passes are named in a list, such as ['ConstantFolding'], not by {given!r}.")
    return tuple(dict.fromkeys(checks.names(getattr(item, "perflab_pass", item) for item in items)))


def split_by_owner(names: tuple[str, ...], engines: list[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """perflab's passes, in running order, and the rest, which are for the engine to accept or refuse."""
    ours = catalogue() if names else {}
    for name in set(names) - {*ours, *engines}:
        explain_absence(name)
        if (hint := suggest(name, [*ours, *engines], "?")) == suggest(name, ours, "??"):
            raise PerflabError(f"No pass {name!r}. {hint}")
    return tuple(name for name in ours if name in names), tuple(name for name in names if name not in ours)


def choose_pipeline(on: object, off: object, only: object, engines: list[str]) -> list[PassSpec]:
    """The standard passes, or `only` some; with those in `on` and without those in `off`."""
    specs = catalogue()
    added, removed, start = pass_names(on), pass_names(off), pass_names(only)
    for name in (*added, *removed, *start):
        explain_absence(name)
        if name in engines:
            raise PerflabError(f"{name!r} is the engine's pass, which runs when a model loads. Toggle it in `run`.")
        if name not in specs:
            raise PerflabError(f"No pass {name!r}. {suggest(name, specs)}")
    if both := sorted({*added, *start} & set(removed)):
        raise PerflabError(f"The pass {both[0]!r} is switched both on and off.")
    chosen = {*added, *(start if only is not None else (name for name, spec in specs.items() if spec.standard))}
    return [spec for name, spec in specs.items() if name in chosen - set(removed)]
