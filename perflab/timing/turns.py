"""What a worker needs to time a turn: waiting for devices, warming up, and the record. It needs nothing but Python."""

import functools
import statistics
import time
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import NamedTuple

# The one phase of a plain call.
CALL = "call"
_REWARM_S = 0.008
_TOO_SLOW_TO_REWARM_S = 0.25
Sync = Callable[[], object]
_TRANSFERS = 9


class Timing(NamedTuple):
    """The seconds of each of a few calls in a row, and the CPU seconds a call, for one phase of one case.

    Requests have the `samples` that they were and, on a schedule, the part of each time that was a wait in the queue.
    """

    times: Sequence[float]
    cpu_s: float
    case: int = 0
    phase: str = CALL
    samples: Sequence[int] = ()
    waits: Sequence[float] = ()
    backlog: Sequence[float] = ()


def warm_again(call: Callable[[], float], last_s: float) -> None:
    """A suspended worker wakes to cold caches and sleeping threads, which a steady stream of requests would not meet.

    `call` gives its own seconds, and `last_s` is what it last took.
    """
    warmed = 0.0
    while warmed < _REWARM_S and last_s < _TOO_SLOW_TO_REWARM_S:
        warmed += call()


def synchroniser(own: Sync | None = None) -> Sync:
    """One function that waits for the user's `own` hook and for every device that an extension has in use.

    An extension registers, in the `perflab.devices` entry point group, a function that returns its
    waiting function, or None while its device is not in use.
    """
    hooks = [hook for hook in (own, *(find() for find in find_devices())) if hook is not None]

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
def find_devices() -> list[Callable[[], Sync | None]]:
    return [point.load() for point in metadata.entry_points(group="perflab.devices")]
