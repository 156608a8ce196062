"""Cutting a profiler's events into runs, with each operator's self time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from perflab.timeline.chrome_json import Event
from perflab.timeline.nesting import by_lane, nest

RUN_MARK = "perflab run"


class Timed(NamedTuple):
    """`seconds` leaves out the events inside this one. `parent` is a place in the same run, or negative."""

    event: Event
    seconds: float
    parent: int


def split_into_runs(marks: Sequence[Event], events: Sequence[Event]) -> Iterator[list[Timed]]:
    """A list for each run that `marks` enclose, and a last one for what came after them. Outer events come first."""
    marks = sorted(marks, key=lambda each: each.ts)
    ts, dur = np.array([(each.ts, each.dur) for each in events], dtype=float).reshape(-1, 2).T
    # Times may be rounded to a microsecond.
    edges = [*(each.ts for each in marks), marks[-1].ts + marks[-1].dur + 1] if marks else [-np.inf]
    run = np.asarray(np.searchsorted(edges, ts, side="right")) - 1
    tids: dict[object, int] = {}
    threads = np.array([tids.setdefault(each.tid, len(tids)) for each in events], np.int64)
    lane, start = run * len(tids) + threads, np.rint((ts - ts.min(initial=np.inf)) * 1000).astype(np.int64)
    end = start + np.rint(dur * 1000).astype(np.int64)
    order = by_lane(lane, start, end)
    forest = nest(lane[order], start[order], end[order])
    seconds, firsts = forest.self_times() / 1e9, np.searchsorted(run[order], range(len(edges) + 1))
    for first, last in zip(firsts[:-1].tolist(), firsts[1:].tolist(), strict=True):
        own = [events[index] for index in order[first:last].tolist()]
        yield list(map(Timed, own, seconds[first:last].tolist(), (forest.parent[first:last] - first).tolist()))
