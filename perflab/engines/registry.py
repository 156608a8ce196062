"""Finding engines, by name or by a model. The built-in one registers as any other does."""

import contextlib
import functools
import inspect
import os
from importlib import metadata

from perflab.core.errors import PerflabError, suggest
from perflab.core.files import as_path
from perflab.engines.protocol import Engine, Found

DEFAULT_ENGINE = "onnxruntime"


def engine_names() -> list[str]:
    return sorted(_entry_points(), key=lambda name: (name != DEFAULT_ENGINE, name))


def all_engines() -> list[Engine]:
    return [find_engine(name) for name in engine_names()]


def find_engine(name: object = None) -> Engine:
    wanted = DEFAULT_ENGINE if name is None else str(name)
    point = _entry_points().get(wanted.lower())
    if point is None:
        raise PerflabError(f"No engine {wanted!r} is installed. {suggest(wanted, engine_names())}")
    engine: Engine = point.load()()
    return engine


def identify(model: object, tensors: tuple[object, ...] = ()) -> list[tuple[Engine, Found]]:
    """The engines that know the model, likeliest first.

    A plain function could be any framework's, so what it refers to and the `tensors` that it is given decide.
    """
    if isinstance(model, str | os.PathLike):
        model = as_path(model, "model")
    clues = list(tensors)
    if inspect.isfunction(model):
        with contextlib.suppress(ValueError):
            names = inspect.getclosurevars(model)
            clues += [*names.nonlocals.values(), *names.globals.values()]
    modules = [each.__name__ if inspect.ismodule(each) else type(each).__module__ for each in clues]
    packages = {module.partition(".")[0] for module in modules}
    claims = [(engine, found) for engine in all_engines() if (found := engine.find(model))]
    return sorted(claims, key=lambda claim: claim[0].package not in packages)


def own_engine(model: object) -> Engine | None:
    return next((engine for engine, _ in identify(model)), None)


@functools.cache
def _entry_points() -> dict[str, metadata.EntryPoint]:
    return {point.name.lower(): point for point in metadata.entry_points(group="perflab.engines")}
