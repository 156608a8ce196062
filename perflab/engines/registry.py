"""Finding engines, by name or by a model. The built-in one registers as any other does."""

import contextlib
import functools
import importlib.util
import inspect
import os
from importlib import metadata
from pathlib import Path

from perflab.core.errors import PerflabError, suggest
from perflab.core.files import as_path
from perflab.engines.protocol import Engine, Found

DEFAULT_ENGINE = "onnxruntime"
_GROUPS_OF_WORKERS = ("perflab.engines", "perflab.operators", "perflab.devices")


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
def lent_to_guests() -> tuple[dict[str, str], str]:
    """For a worker in another environment: the folder of each package that it is lent, and its entry points.

    Those are perflab and its extensions, and cloudpickle, which is plain Python and rebuilds the user's functions.
    """
    groups = {group: metadata.entry_points(group=group) for group in _GROUPS_OF_WORKERS}
    names = {"perflab", "cloudpickle", *(each.module.partition(".")[0] for own in groups.values() for each in own)}
    folders = {}
    for name in names - {engine.package for engine in all_engines()}:
        if (spec := importlib.util.find_spec(name)) and spec.origin:
            folders[name] = str(Path(spec.origin).parents[1 if spec.submodule_search_locations else 0])
    sections = ([f"[{group}]", *(f"{each.name} = {each.value}" for each in own)] for group, own in groups.items())
    return folders, "\n".join(line for section in sections for line in section)


@functools.cache
def _entry_points() -> dict[str, metadata.EntryPoint]:
    return {point.name.lower(): point for point in metadata.entry_points(group="perflab.engines")}
