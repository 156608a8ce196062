"""Variants as users write them, checked and made uniform."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from perflab.core import checks, limits
from perflab.core.environment import version_key
from perflab.core.errors import PerflabError, suggest
from perflab.core.paths import without_home
from perflab.engines.pretrained import PRETRAINED
from perflab.engines.protocol import Engine, InputSpec, Settings, Shapes
from perflab.engines.registry import DEFAULT_ENGINE, find_engine, identify, lent_to_guests, own_engine
from perflab.graph.passes.catalogue import PassSpec, catalogue, pass_names, split_by_owner
from perflab.models.files import file_digest, model_of
from perflab.models.recorded import recorded
from perflab.models.sources import label
from perflab.workers.interpreter import Interpreter, find_interpreter
from perflab.workloads.inputs.shapes import dimension_sizes

KEYS = ("engine", "model", "on", "off", "threads", "level", "options", "python")
_ENGINES_OWN = ("on", "off", "level", "options", "python")


@dataclass(frozen=True)
class Variant:
    """`model` is as the user gave it. `passes` are perflab's, and run on it before the engine sees it.

    `python` is where its workers run, if not in perflab's own environment. `calibration` has the user's own inputs.
    With `quantized`, the model is a file that perflab made of the user's, in the way that this says.
    """

    name: str
    engine: Engine
    model: object
    settings: Settings
    passes: tuple[str, ...] = ()
    passes_off: tuple[str, ...] = ()
    python: Interpreter | None = None
    calibration: Sequence[Mapping[str, Any]] = field(default=(), repr=False, compare=False)
    quantized: str = ""

    @property
    def rewritten(self) -> bool:
        return bool(self.passes or self.quantized)

    @property
    def specs(self) -> list[PassSpec]:
        """Its passes, each with its configuration."""
        known = catalogue()
        return [known[name].configured(self.engine.name, self.calibration) for name in self.passes]

    @property
    def version_key(self) -> str:
        return version_key(self.engine.name, self.python.label if self.python else None)

    def at_shapes(self, shapes: Shapes, specs: list[InputSpec]) -> "Variant":
        return replace(self, settings=replace(self.settings, shapes=shapes, dimensions=dimension_sizes(specs, shapes)))

    def with_defaults(self) -> "Variant":
        """The same model and engine, with nothing switched."""
        settings = Settings(options=self.engine.libraries, shapes=self.settings.shapes)
        return Variant(f"{self.engine.name}'s defaults", self.engine, self.model, settings, python=self.python)

    def without(self, names: Sequence[str], title: str) -> "Variant":
        """The same with these passes off, whether they are perflab's or the engine's."""
        settings = self.settings
        on = tuple(each for each in settings.on if each not in names)
        theirs = [each for each in names if each not in (*self.passes, *settings.off)]
        passes = tuple(each for each in self.passes if each not in names)
        return replace(self, name=title, passes=passes, settings=replace(settings, on=on, off=(*settings.off, *theirs)))

    def spelt(self) -> list[str]:
        """The settings as options of a command line."""
        own = self.describe()
        words = [f"--{key} {own[key]}" for key in ("threads", "level") if own[key]]
        words += [f"--{key} {','.join(own[key])}" for key in ("on", "off") if own[key]]
        words += [f"--option {key}={_word(value)}" for key, value in own["options"].items()]
        return words + ([f"--python {self.python.label}"] if self.python else [])

    def describe(self) -> dict[str, Any]:
        """The engine and the settings, as JSON values."""
        settings = self.settings
        return {
            "engine": self.engine.name,
            "on": [*self.passes, *settings.on],
            "off": list(settings.off),
            "threads": settings.threads,
            "level": settings.level,
            "options": {k: without_home(v) if isinstance(v, str) else v for k, v in settings.options.items()},
        } | ({"python": self.python.label} if self.python else {})


def _word(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def resolve_variants(common: Mapping[str, Any], variants: object) -> list[Variant]:
    """Each variant's keys replace the `common` ones. A variant with an empty name is given one.

    Passes, levels, options and an environment belong to an engine, so a variant on another one doesn't inherit them.
    The model needs its libraries, so those are inherited even by a variant with options of its own.
    """
    if variants is None:
        variants = {"": {}}
    if not isinstance(variants, Mapping) or not variants:
        raise PerflabError('Variants are a dict by name, such as {"default": {}, "one thread": {"threads": 1}}.')
    common = _with_own_settings(common)
    plain = not any(value for key, value in common.items() if key != "model")
    resolved: list[Variant] = []
    for name, own in variants.items():
        title = without_home(str(name)) or ("default" if plain else "baseline")
        if any(title == other.name for other in resolved):
            raise PerflabError(f"Two variants are called {title!r}. Give each its own name.")
        resolved.append(_resolve(title, common, own))
    return resolved


def variants_of(
    variants: object,
    model: object,
    engine: object = None,
    on: object = (),
    off: object = (),
    threads: object = None,
    level: object = None,
    options: object = None,
    python: object = None,
) -> list[Variant]:
    """As `resolve_variants`, from a command's arguments."""
    given = {"model": model, "engine": engine, "on": on, "off": off, "python": python}
    return resolve_variants(given | {"threads": threads, "level": level, "options": options}, variants)


def _resolve(name: str, common: Mapping[str, Any], own: object) -> Variant:
    if not isinstance(own, Mapping):
        raise PerflabError(f"The variant {name!r} must be a dict, not {type(own).__name__}.")
    for key in own:
        if key not in KEYS:
            raise PerflabError(f"The variant {name!r} has an unknown key {key!r}. {suggest(str(key), KEYS)}")
    if recorded(own.get("model")):
        # It brings all of its settings, and where it has none, those are the engine's defaults.
        own = dict.fromkeys(("engine", "threads", "level", "options", "on", "off")) | _with_own_settings(own)
    merged = {**common, **own}
    engine = _engine(merged)
    libraries: Mapping[str, str] = {}
    if engine.name == _engine(common).name:
        libraries = engine.with_libraries(_options(common.get("options"))).libraries
    else:
        merged = {key: value for key, value in merged.items() if key in own or key not in _ENGINES_OWN}
    on, off = pass_names(merged.get("on")), pass_names(merged.get("off"))
    if "on" in own and "off" not in own:
        off = tuple(each for each in off if each not in on)
    if "off" in own and "on" not in own:
        on = tuple(each for each in on if each not in off)
    if both := sorted(set(on) & set(off)):
        raise PerflabError(f"The pass {both[0]!r} is switched both on and off.")
    threads = merged.get("threads")
    if threads is not None:
        limits.THREADS.check(threads := checks.whole("number of threads", threads), "The number of threads")
    (ours_on, on), (ours_off, off) = (split_by_owner(names, engine.pass_names()) for names in (on, off))
    options = {**libraries, **_options(merged.get("options"))}
    settings = Settings(on, off, threads, _level(merged.get("level"), engine), options)
    python = None if merged.get("python") is None else find_interpreter(merged["python"], lent_to_guests())
    return Variant(name, engine.with_libraries(options), model_of(merged["model"]), settings, ours_on, ours_off, python)


def _with_own_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """A profile's model or a live session brings its settings, under those that are given. Threads suit any engine."""
    if not (model := recorded(given.get("model"))):
        return dict(given)
    engine, own = find_engine(given.get("engine") or model.engine).name, model.settings
    if engine != model.engine:
        own = {"threads": own.get("threads")}
    elif "off" in own:
        off = (*own["off"], *pass_names(given.get("off")))
        given = {**given, "off": [name for name in dict.fromkeys(off) if name not in pass_names(given.get("on"))]}
    stated = {key: value for key, value in given.items() if value is not None}
    return own | stated | {"engine": engine, "options": own.get("options", {}) | _options(given.get("options"))}


def _engine(given: Mapping[str, Any]) -> Engine:
    named = given.get("engine")
    return (own_engine(model_of(given["model"])) if named is None else None) or find_engine(named)


def _level(given: object, engine: Engine) -> str | None:
    if given is None:
        return None
    if not (levels := engine.levels):
        raise PerflabError(f"{engine.name} has no optimisation levels. Leave out --level.")
    known = {str(rank): name for rank, name in enumerate(levels)} | {name: name for name in levels}
    known = dict.fromkeys(("none", "off", "disable"), levels[0]) | dict.fromkeys(("all", "99"), levels[-1]) | known
    if (level := known.get(str(given).lower())) is None:
        raise PerflabError(f"No level {given!r} in {engine.name}. Choose from: {', '.join(levels)}.")
    return level


def _options(given: object) -> dict[str, Any]:
    options = {} if given is None else given
    if isinstance(options, Mapping) and all(isinstance(v, str | int | float | os.PathLike) for v in options.values()):
        return {str(k): v if isinstance(v, int | float) else os.path.expanduser(v) for k, v in options.items()}
    raise PerflabError(f"An engine's options are a dict of text, numbers and booleans, not {given!r:.80}.")


def library_digests(engine: Engine) -> dict[str, str]:
    """By label, for those of the libraries that the user named for it and that can be read."""
    digests = {}
    for path in (each for paths in engine.libraries.values() for each in paths.split(os.pathsep)):
        with contextlib.suppress(OSError, ValueError):
            if (file := Path(path).expanduser()).is_file():
                digests[label(file)] = file_digest(file)
    return digests


def engine_for_graphs(model: object) -> str | None:
    """A transformers model has a graph once it is exported. Any other is left to its own engine."""
    is_by_name = any(found.format == PRETRAINED for _, found in identify(model_of(model))[:1])
    return DEFAULT_ENGINE if is_by_name else None
