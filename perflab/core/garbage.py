"""Holding off the garbage collector while perflab builds a large structure."""

import functools
import gc
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def without_collections(function: Callable[P, T]) -> Callable[P, T]:
    """Many new objects set off full collections, each of which walks all that the process holds and frees nothing."""

    @functools.wraps(function)
    def paused(*args: P.args, **kwargs: P.kwargs) -> T:
        collecting = gc.isenabled()
        try:
            gc.disable()
            return function(*args, **kwargs)
        finally:
            if collecting:
                gc.enable()

    return paused
