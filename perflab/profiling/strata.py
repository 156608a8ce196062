"""Correcting a thread's samples by the time that it is known to have spent in models."""

from typing import Protocol

from perflab.profiling.record import Node, Spot


class ModelClock(Protocol):
    def share(self) -> float:
        """Roughly how much of the time so far was spent in models, by any thread."""

    def own_seconds(self) -> float:
        """Exactly how long the thread that started the recording has been in models."""


class Strata:
    """Samples inside models share the time that was spent there, and the other samples share the rest.

    So a line is never shown to take less than the model that it calls, however few the samples.
    """

    def __init__(self, clock: ModelClock) -> None:
        self._clock, self._read = clock, 0.0
        # By whether it is inside a model: the time that no sample has taken yet, and the last stack.
        self._owed = {False: 0.0, True: 0.0}
        self._last: dict[bool, tuple[Node, list[tuple[Node, Spot]]]] = {}

    def correct(self, node: Node, spots: list[tuple[Node, Spot]], in_model: bool, elapsed: float) -> None:
        """For a sample that has been given all of `elapsed`."""
        if not (seconds := self._clock.own_seconds()):
            self._last[in_model] = node, spots
            return
        inside = min(elapsed, max(0.0, seconds - self._read))
        self._read += inside
        self._owed[True] += inside
        self._owed[False] += elapsed - inside
        self._last[in_model] = node, spots
        self._owed[in_model] -= elapsed + _add(node, spots, self._owed[in_model] - elapsed)

    def settle(self) -> None:
        """Before the nodes are handed over."""
        for in_model, owed in self._owed.items():
            if last := self._last.get(in_model) or self._last.get(not in_model):
                self._owed[in_model] -= _add(*last, owed)
        self._last.clear()


def _add(node: Node, spots: list[tuple[Node, Spot]], seconds: float) -> float:
    """It gives what was added, since no time goes below nothing."""
    if seconds := max(seconds, -node.own):
        node.own += seconds
        node.waiting, node.late = min(node.waiting, node.own), min(node.late, node.own)
        for caller, spot in spots:
            caller.add_spot(spot, seconds)
    return seconds
