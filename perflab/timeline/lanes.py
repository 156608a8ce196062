"""Spreading spans over lanes so that they nest."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter

from perflab.core.span_log import Logged
from perflab.timeline.record import TEXTS, Trace, categorical, event_table

# Above the thread ids of Linux, and within the 32 bits that trace viewers take.
FIRST_SIDE_LANE = 1 << 30
Interval = tuple[int, int, int]


def spread(intervals: Sequence[Interval], only: Sequence[int] | None = None) -> list[int]:
    """A lane for each (start, end, task), which come outer before inner. Lane 0 takes `only` these tasks.

    An interval nests in one of its own task or, on lane 0, in one of no task.
    """
    stacks: list[list[tuple[int, int]]] = [[]]
    idle_from: list[tuple[int, int]] = []
    latest: dict[int, int] = {}
    lanes = []

    def fits(lane: int, start: int, end: int, task: int) -> bool:
        stack = stacks[lane]
        while stack and stack[-1][0] <= start:
            stack.pop()
        if lane == 0 and only is not None and task not in only:
            return False
        return stack[-1][0] >= end and stack[-1][1] in (task, task if lane else 0) if stack else lane == 0

    for start, end, task in intervals:
        lane = latest.get(task, 0)
        if not fits(lane, start, end, task):
            lane = 0
            if not fits(0, start, end, task):
                if idle_from and idle_from[0][0] <= start:
                    lane = heapq.heappop(idle_from)[1]
                    stacks[lane].clear()
                else:
                    lane = len(stacks)
                    stacks.append([])
                heapq.heappush(idle_from, (end, lane))
        stacks[lane].append((end, task))
        latest[task] = lane
        lanes.append(lane)
    return lanes


class SpanLanes:
    """Spans stay on their thread, above the operators that they ran, unless they cross or their tasks overlap."""

    def __init__(self, home_task: int) -> None:
        self._home = 0, home_task
        self._side_lanes: dict[tuple[int, int, int], int] = defaultdict(itertools.count(FIRST_SIDE_LANE).__next__)

    def trace(self, spans: list[Logged]) -> Trace:
        spans = sorted(spans, key=lambda each: (each.pid, each.tid, each.start, -each.end))
        tids: list[int] = []
        threads: dict[tuple[int, int], str] = {}
        for (pid, tid), group in itertools.groupby(spans, lambda each: (each.pid, each.tid)):
            own = list(group)
            intervals = [(each.start, each.end, each.task) for each in own]
            lanes = spread(intervals)
            if any(lane and each.task not in self._home for lane, each in zip(lanes, own, strict=True)):
                lanes = spread(intervals, only=self._home)
            ids = {lane: self._side_lanes[pid, tid, lane] if lane else tid for lane in sorted({0, *lanes})}
            threads |= {(pid, id): own[0].thread + (f", lane {lane + 1}" if lane else "") for lane, id in ids.items()}
            tids += [ids[lane] for lane in lanes]
        columns = {name: list(map(attrgetter(name), spans)) for name in (*TEXTS, "start", "end", "pid")}
        texts = {name: categorical(columns[name]) for name in TEXTS}
        events = event_table(
            len(spans), **texts, start=columns["start"], end=columns["end"], pid=columns["pid"], tid=tids
        )
        return Trace(events, threads=threads)
