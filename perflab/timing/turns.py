"""A suspended worker wakes to cold caches and sleeping threads, which a steady stream of requests would not meet."""

from collections.abc import Callable

_REWARM_S = 0.008
_TOO_SLOW_TO_REWARM_S = 0.25


def warm_again(call: Callable[[], float], last_s: float) -> None:
    """`call` gives its own seconds, and `last_s` is what it last took."""
    warmed = 0.0
    while warmed < _REWARM_S and last_s < _TOO_SLOW_TO_REWARM_S:
        warmed += call()
