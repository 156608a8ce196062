"""Chrome's begin and end events, made into whole ones."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter

from perflab.core.units import counted
from perflab.timeline.chrome_json import Event
from perflab.timeline.lanes import spread


@dataclass
class Pairs:
    """The first `left_open` of `events` never ended. `stray` ends had no beginning."""

    events: list[Event] = field(default_factory=list)
    left_open: int = 0
    stray: int = 0

    def notes(self) -> Iterator[str]:
        if self.left_open:
            yield f"{counted(self.left_open, 'event')} never ended, and counted up to the end of the trace."
        if self.stray:
            yield f"{counted(self.stray, 'event')} ended without having begun, and can't be shown."


def pair(marks: list[Event], last: float) -> Pairs:
    """`B` and `E` nest on a thread. `b` and `e` go by their id, and get lanes of their own."""
    stacks: dict[object, list[Event]] = defaultdict(list)
    whole, stray = [], 0
    marks = sorted((each for each in marks if math.isfinite(each.ts)), key=attrgetter("ts"))
    for event in marks:
        ph = event.ph
        stack = stacks[(event.pid, event.tid) if ph in "BE" else _operation(event)]
        if ph in "Bb":
            stack.append(event)
            whole.append(event)
            event.dur = math.nan
        elif stack:
            begun = stack.pop()
            begun.dur = event.ts - begun.ts
        else:
            stray += 1
    unended = [event for stack in stacks.values() for event in stack]
    if unended:
        whole = unended + [event for event in whole if not math.isnan(event.dur)]
        last = max(last, marks[-1].ts)
    for event in unended:
        event.dur = last - event.ts
    _give_lanes([event for event in whole if event.ph == "b"])
    return Pairs(whole, len(unended), stray)


def _operation(event: Event) -> tuple[object, ...]:
    """Chrome writes `id2`, which says whether the id holds in one process or in all."""
    everywhere = isinstance(event.id2, dict) and "global" in event.id2
    return None if everywhere else event.pid, event.cat, repr(event.id if event.id2 is None else event.id2)


def _give_lanes(events: list[Event]) -> None:
    events.sort(key=lambda each: (each.ts, -each.dur))
    intervals = [
        (round(each.ts * 1000), round((each.ts + each.dur) * 1000), hash(_operation(each)) or 1) for each in events
    ]
    for event, lane in zip(events, spread(intervals), strict=True):
        event.tid = f"async, lane {lane + 1}"
