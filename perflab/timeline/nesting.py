"""Which event lies in which, and how much time intervals cover. Workers nest events too, and are spared pandas."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
# Some profilers round to microseconds, so that an event seems to start just before its sibling ends.
_ROUNDING_NS = 1000


@dataclass(frozen=True)
class Forest:
    """Events in the order of `by_lane`. `parent` is an index, or -1."""

    lane: Ints
    start: Ints
    end: Ints
    parent: Ints
    depth: Ints

    def self_times(self) -> Ints:
        """Each instant of a lane goes to the latest event to have started, also where two cross."""
        child = np.flatnonzero(self.parent >= 0)
        above = self.parent[child]
        reach = self.end.copy()
        late = child[self.end[child] > self.end[above]]
        for index in late[::-1].tolist():
            event = index
            while (up := self.parent[event]) >= 0 and reach[event] > reach[up]:
                reach[up], event = reach[event], up
        taken = (np.minimum(reach[child], self.end[above]) - self.start[child]).clip(0)
        own: Ints = self.end - self.start - np.bincount(above, taken, len(self.end)).astype(np.int64)
        return own.clip(0)

    def nearest(self, chosen: NDArray[np.bool_]) -> Ints:
        """For each event, itself or its closest ancestor that is chosen, or -1."""
        found = np.where(chosen, np.arange(len(chosen)), self.parent if chosen.any() else -1)
        while len(unsettled := np.flatnonzero((found >= 0) & ~chosen[found])):
            found[unsettled] = found[found[unsettled]]
        return found

    def innermost(self, lanes: Ints, times: Ints) -> Ints:
        """The event that is running on each lane at each time, or -1."""
        import pandas as pd

        found = np.full(len(times), -1)
        for lane, asked in pd.Series(times).groupby(lanes).indices.items():
            first, last = np.searchsorted(self.lane, [lane, lane + 1])
            latest = np.searchsorted(self.start[first:last], times[asked], side="right") - 1
            found[asked] = np.where(latest >= 0, first + latest, -1)
        while len(self.end) and len(over := np.flatnonzero((found >= 0) & (self.end[found] <= times))):
            found[over] = self.parent[found[over]]
        return found

    def with_descendants(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        totals, holders = values.copy(), np.flatnonzero(values)
        amounts = values[holders]
        while (inside := self.parent[holders] >= 0).any():
            holders, amounts = self.parent[holders[inside]], amounts[inside]
            np.add.at(totals, holders, amounts)
        return totals


def by_lane(lane: Ints, start: Ints, end: Ints) -> Ints:
    """The order in which `nest` takes events: an outer one before those in it."""
    return np.lexsort((-end, start, lane))


def nest(lane: Ints, start: Ints, end: Ints) -> Forest:
    parents: list[int] = []
    depths: list[int] = []
    edges = [0, *(np.flatnonzero(np.diff(lane)) + 1).tolist(), len(lane)]
    # An event is inside those that go on past this point of it.
    points = np.minimum(start + _ROUNDING_NS, np.maximum(end - 1, start))
    for first, last in zip(edges, edges[1:], strict=False):  # noqa: RUF007
        stack: list[tuple[int, float]] = []
        top, until = -1, np.inf
        for index, (point, ends) in enumerate(
            zip(points[first:last].tolist(), end[first:last].tolist(), strict=True), first
        ):
            while until <= point:
                top, until = stack.pop()
            parents.append(top)
            depths.append(len(stack))
            stack.append((top, until))
            top, until = index, ends
    return Forest(lane, start, end, np.array(parents, dtype=np.int64), np.array(depths, dtype=np.int64))


def uncovered_starts(start: Any, end: Any, group: Any = None) -> NDArray[np.float64]:
    """For intervals in order of start: from when each covers time that no earlier one of its group does."""
    start, end = np.asarray(start, dtype=float), np.asarray(end, dtype=float)
    if group is None:
        reached = np.append(-np.inf, np.maximum.accumulate(end))[:-1]
    else:
        import pandas as pd

        reached = pd.Series(end).groupby(group).cummax().groupby(group).shift().to_numpy()
    starts: NDArray[np.float64] = np.minimum(np.fmax(start, reached), end)
    return starts


def covered(start: Any, end: Any) -> float:
    """The length of the union of intervals in any order."""
    order = np.argsort(np.asarray(start), kind="stable")
    start, end = np.asarray(start)[order], np.asarray(end)[order]
    return float((end - uncovered_starts(start, end)).sum())
