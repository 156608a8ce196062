"""Variants as users write them, checked and made uniform."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from perflab.core import checks
from perflab.core.errors import PerflabError, suggest
from perflab.engines.protocol import Engine, Settings
from perflab.engines.registry import find_engine
from perflab.experiments.pass_choice import pass_names, split_by_owner

_KEYS = ("engine", "model", "on", "off", "threads", "level", "options")
_MOST_THREADS = 4096


@dataclass(frozen=True)
class Variant:
    """`model` is as the user gave it. `passes` are perflab's, and run on it before the engine sees it."""

    name: str
    engine: Engine
    model: object
    settings: Settings
    passes: tuple[str, ...] = ()
    passes_off: tuple[str, ...] = ()

    def describe(self) -> dict[str, Any]:
        """The engine and the settings, as JSON values."""
        settings = self.settings
        lists = {"on": [*self.passes, *settings.on], "off": list(settings.off), "options": dict(settings.options)}
        return {"engine": self.engine.name, **dataclasses.asdict(settings), **lists}


def resolve_variants(common: Mapping[str, Any], variants: object) -> list[Variant]:
    """Each variant's keys replace the `common` ones. A variant with an empty name is given one."""
    if variants is None:
        variants = {"": {}}
    if not isinstance(variants, Mapping) or not variants:
        raise PerflabError('Variants are a dict by name, such as {"default": {}, "one thread": {"threads": 1}}.')
    plain = not any(value for key, value in common.items() if key != "model")
    resolved: list[Variant] = []
    for name, own in variants.items():
        title = str(name) or ("default" if plain else "baseline")
        if any(title == other.name for other in resolved):
            raise PerflabError(f"Two variants are called {title!r}. Give each its own name.")
        resolved.append(_resolve(title, common, own))
    return resolved


def _resolve(name: str, common: Mapping[str, Any], own: object) -> Variant:
    if not isinstance(own, Mapping):
        raise PerflabError(f"The variant {name!r} must be a dict, not {type(own).__name__}.")
    for key in own:
        if key not in _KEYS:
            raise PerflabError(f"The variant {name!r} has an unknown key {key!r}. {suggest(str(key), _KEYS)}")
    merged = {**common, **own}
    on, off = pass_names(merged.get("on")), pass_names(merged.get("off"))
    if "on" in own and "off" not in own:
        off = tuple(each for each in off if each not in on)
    if "off" in own and "on" not in own:
        on = tuple(each for each in on if each not in off)
    if both := sorted(set(on) & set(off)):
        raise PerflabError(f"The pass {both[0]!r} is switched both on and off.")
    threads = merged.get("threads")
    if threads is not None and (threads := checks.whole("number of threads", threads)) > _MOST_THREADS:
        raise PerflabError(f"The number of threads can be at most {_MOST_THREADS}, not {threads}.")
    engine = find_engine(merged.get("engine"))
    (ours_on, on), (ours_off, off) = (split_by_owner(names, engine.pass_names()) for names in (on, off))
    settings = Settings(on, off, threads, _level(merged.get("level"), engine), _options(merged.get("options")))
    return Variant(name, engine, merged["model"], settings, ours_on, ours_off)


def _level(given: object, engine: Engine) -> str | None:
    if given is None:
        return None
    levels = engine.levels
    known = {str(rank): name for rank, name in enumerate(levels)} | {name: name for name in levels}
    known = {"off": levels[0], "disable": levels[0], "99": levels[-1]} | known
    if (level := known.get(str(given).lower())) is None:
        raise PerflabError(f"No level {given!r} in {engine.name}. Choose from: {', '.join(levels)}.")
    return level


def _options(given: object) -> dict[str, Any]:
    options = {} if given is None else given
    if isinstance(options, Mapping) and all(isinstance(each, str | int | float) for each in options.values()):
        return {str(key): value for key, value in options.items()}
    raise PerflabError(f"An engine's options are a dict of text, numbers and booleans, not {given!r:.80}.")
