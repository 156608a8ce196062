"""Waiting for asynchronous devices, so that a sample holds the work and not just its launch."""

import functools
import statistics
import time
from collections.abc import Callable
from importlib import metadata

Sync = Callable[[], object]
_TRANSFERS = 9


def synchroniser(own: Sync | None = None) -> Sync:
    """One function that waits for the user's `own` hook and for every device that an extension has in use.

    An extension registers, in the `perflab.devices` entry point group, a function that returns its
    waiting function, or None while its device is not in use.
    """
    hooks = [hook for hook in (own, *(find() for find in _finders())) if hook is not None]

    def wait() -> None:
        for hook in hooks:
            hook()

    return wait


def transfer_seconds(move: Callable[[], object], wait: Sync, clock: Callable[[], float] = time.perf_counter) -> float:
    times = []
    for _ in range(_TRANSFERS):
        wait()
        began = clock()
        move()
        wait()
        times.append(clock() - began)
    return statistics.median(times)


@functools.cache
def _finders() -> list[Callable[[], Sync | None]]:
    return [point.load() for point in metadata.entry_points(group="perflab.devices")]
