"""Finding engines by name. The built-in one registers as any other does."""

import functools
from importlib import metadata

from perflab.core.errors import PerflabError, suggest
from perflab.engines.protocol import Engine

DEFAULT_ENGINE = "onnxruntime"


def engine_names() -> list[str]:
    return sorted(_entry_points())


def find_engine(name: object = None) -> Engine:
    wanted = DEFAULT_ENGINE if name is None else str(name)
    point = _entry_points().get(wanted.lower())
    if point is None:
        raise PerflabError(f"No engine {wanted!r} is installed. {suggest(wanted, engine_names())}")
    engine: Engine = point.load()()
    return engine


@functools.cache
def _entry_points() -> dict[str, metadata.EntryPoint]:
    return {point.name.lower(): point for point in metadata.entry_points(group="perflab.engines")}
