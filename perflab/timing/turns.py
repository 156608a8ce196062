"""What a worker reports of a turn. A worker imports this, so it needs nothing but Python."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

# The one phase of a plain call.
CALL = "call"
_REWARM_S = 0.008
_TOO_SLOW_TO_REWARM_S = 0.25


class Timing(NamedTuple):
    """The seconds of each of a few calls in a row, and the CPU seconds a call, for one phase of one case."""

    times: Sequence[float]
    cpu_s: float
    case: int = 0
    phase: str = CALL


def warm_again(call: Callable[[], float], last_s: float) -> None:
    """A suspended worker wakes to cold caches and sleeping threads, which a steady stream of requests would not meet.

    `call` gives its own seconds, and `last_s` is what it last took.
    """
    warmed = 0.0
    while warmed < _REWARM_S and last_s < _TOO_SLOW_TO_REWARM_S:
        warmed += call()
