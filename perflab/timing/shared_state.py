"""The data and caches that a piece of code can reach, and whether calling it changed them."""

import contextlib
import functools
import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

# The data may be of any size, so a sample of it is looked at.
_SAMPLED, _NESTED, _MOST_OBJECTS = 2048, 8, 400
_SCALARS = (int, float, complex, str, bytes, bool, type(None))


@dataclass
class Reach:
    """By id, with the name that the code knows it by. `caches` are functions under `functools.cache`."""

    data: dict[int, tuple[str, Any]]
    caches: dict[int, tuple[str, Any]]

    @staticmethod
    def of(function: object) -> "Reach":
        reach, seen, queue = Reach({}, {}), {id(function)}, deque([("", function)])
        home = getattr(_unwrapped(function), "__globals__", None)
        while queue and len(seen) < _MOST_OBJECTS:
            name, value = queue.popleft()
            # These are the user's objects, and may raise when looked at.
            with contextlib.suppress(Exception):
                if type(value) is functools._lru_cache_wrapper:
                    reach.caches[id(value)] = value.__wrapped__.__name__, value
                elif _sample(value) is not None:
                    reach.data[id(value)] = name, value
                for part in _parts(name, value, home):
                    if id(part[1]) not in seen and not isinstance(part[1], (*_SCALARS, type, ModuleType)):
                        seen.add(id(part[1]))
                        queue.append(part)
        return reach

    def snapshot(self) -> dict[int, Any]:
        samples = {}
        for key, (_, value) in self.data.items():
            with contextlib.suppress(Exception):
                samples[key] = _sample(value)
        return samples

    def changed_since(self, before: dict[int, Any]) -> list[int]:
        return [key for key, now in self.snapshot().items() if key in before and not _alike(before[key], now)]

    def cache_counts(self) -> dict[int, tuple[int, int]]:
        """Hits and misses."""
        return {key: cache.cache_info()[:2] for key, (_, cache) in self.caches.items()}


def _unwrapped(function: Any) -> Any:
    while isinstance(function, functools.partial | MethodType):
        function = function.func if isinstance(function, functools.partial) else function.__func__
    return function


def _parts(name: str, value: Any, home: object) -> Iterator[tuple[str, Any]]:
    if isinstance(value, functools.partial):
        yield from ((f"argument {place}", each) for place, each in enumerate(value.args, 1))
        yield from (("", value.func), *value.keywords.items())
    elif isinstance(value, FunctionType):
        yield from _referred_to(value, home)
    elif callable(value) and hasattr(value, "__self__"):
        yield name or type(value.__self__).__name__, value.__self__
        yield "", getattr(value, "__func__", None)
    elif isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        yield from ((f"{name}[...]", each) for each in itertools.islice(items, _NESTED))
    elif _sample(value) is None and name.count(".") < 2:
        yield from ((f"{name}.{key}", each) for key, each in getattr(value, "__dict__", {}).items() if key[:2] != "__")


def _referred_to(function: FunctionType, home: object) -> Iterator[tuple[str, Any]]:
    """A library's own globals are its own business."""
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            yield name, cell.cell_contents
    yield from zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)
    space = function.__globals__
    if space is home or space.get("__name__") in ("__main__", None) or "_perflab_none" in space:
        yield from ((name.removeprefix("_perflab_start_"), space[name]) for name in _names(code) if name in space)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _sample(value: Any) -> list[Any] | None:
    """None for what is no container of data."""
    if isinstance(value, np.ndarray):
        places = np.linspace(0, value.size - 1, min(value.size, _SAMPLED)).astype(np.intp)
        return [str(value.shape), np.asarray(value).flat[places].tobytes()]
    if isinstance(value, list | bytearray):
        return [len(value), *value[:: len(value) // _SAMPLED + 1]]
    if isinstance(value, dict):
        return [len(value), *itertools.chain.from_iterable(itertools.islice(dict.items(value), _SAMPLED))]
    if isinstance(value, set | deque):
        return [len(value), *itertools.islice(value, _SAMPLED)]
    library = type(value).__module__.partition(".")[0]
    if library == "torch" and hasattr(type(value), "_version"):
        return [value._version]
    if library == "pandas" and hasattr(type(value), "iloc"):
        from pandas.util import hash_pandas_object

        rows = value.iloc[:: len(value) // _SAMPLED + 1]
        return [str(value.shape), hash_pandas_object(rows).to_numpy().tobytes()]
    return None


def _alike(before: list[Any], after: list[Any]) -> bool:
    same = (a is b or (type(a) is type(b) and isinstance(a, _SCALARS) and a == b) for a, b in zip(before, after))  # noqa: B905
    return len(before) == len(after) and all(same)
