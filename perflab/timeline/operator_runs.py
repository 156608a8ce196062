"""Cutting a profiler's events into runs, with each operator's own time."""

from collections.abc import Callable, Sequence

import numpy as np

from perflab.timeline.chrome_json import Event
from perflab.timeline.nesting import Forest, by_lane, nest
from perflab.timeline.operator_calls import Call
from perflab.timeline.record import distinct


def nested(events: Sequence[Event]) -> tuple[list[Event], Forest]:
    """The events in the forest's order."""
    ts, dur = np.array([(each.ts, each.dur) for each in events], dtype=float).reshape(-1, 2).T
    start = np.rint((ts - ts.min(initial=np.inf)) * 1000).astype(np.int64)
    end, lane = start + np.rint(dur * 1000).astype(np.int64), distinct([each.tid for each in events])[0]
    order = by_lane(lane, start, end)
    return [events[index] for index in order.tolist()], nest(lane[order], start[order], end[order])


def split_into_runs(
    marks: Sequence[Event], operators: Sequence[Event], describe: Callable[[Event, float], Call]
) -> list[list[Call]]:
    """A list for each run that `marks` enclose, and a last one for what came after them.

    `describe` is given an operator's event, and its seconds less those of the operators inside it.
    """
    marks = sorted(marks, key=lambda each: each.ts)
    events, forest = nested(operators)
    # Times may be rounded to a microsecond.
    edges = [0.0, *(each.ts for each in marks[1:]), marks[-1].ts + marks[-1].dur + 1] if marks else [0.0]
    numbers = np.searchsorted(edges, [each.ts for each in events], side="right") - 1
    runs: list[list[Call]] = [[] for _ in edges]
    for event, number, own in zip(events, numbers.tolist(), forest.self_times().tolist(), strict=True):
        if not marks or event.ts >= marks[0].ts:
            runs[number].append(describe(event, own / 1e9))
    return runs
