"""From Chrome's events, whoever wrote them, to a trace."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from perflab.core.span_log import STILL_OPEN
from perflab.core.units import counted
from perflab.timeline import dialects, own_format
from perflab.timeline.chrome_json import Event, Parsed
from perflab.timeline.identities import Identities
from perflab.timeline.lanes import spread
from perflab.timeline.nesting import covered
from perflab.timeline.record import NO_LINK, Step, Trace, allocation_table, categorical, coded, distinct, event_table

# Timestamps beyond this many microseconds count from 1970, and beyond that many they overflow.
_UNIX_US, _LATEST_US = 1e15, 4e15
_TORCH_DEVICES = {0: "cpu", 1: "cuda", 6: "hip", 12: "xpu", 13: "mps"}


def read_events(parsed: Parsed) -> Trace:
    others: dict[str, list[Event]] = defaultdict(list)
    whole = [event for event in parsed.events if event.ph == "X"]
    for event in parsed.events if len(whole) < len(parsed.events) else ():
        if event.ph != "X":
            others["B" if event.ph in ("E", "b", "e") else event.ph].append(event)
    header = own_format.find_header(others["M"])
    ts, dur = _times(whole)
    marks = [event for event in others["B"] if event.cat != own_format.STEP]
    pairs = pair(marks, float(np.nanmax(ts + dur, initial=-math.inf)))
    whole += pairs.events
    ts, dur = (np.concatenate(both) for both in zip((ts, dur), _times(pairs.events), strict=True))
    left_open = np.zeros(len(whole), dtype=bool)
    left_open[len(whole) - len(pairs.events) :][: pairs.left_open] = True
    notes = list(pairs.notes())
    if not (sound := (np.abs(ts) < _LATEST_US) & (dur >= 0) & (dur < _LATEST_US)).all():
        notes.append(f"{counted(int((~sound).sum()), 'event')} had no usable time or duration, and can't be shown.")
        whole = [event for event, good in zip(whole, sound.tolist(), strict=True) if good]
        ts, dur, left_open = ts[sound], dur[sound], left_open[sound]
    zero = math.floor(ts.min()) if len(ts) and not header else 0
    identities = Identities(others["M"])
    events = _table(whole, np.rint((ts - zero) * 1000), np.rint(dur * 1000), identities, header is not None)
    if len(cap := np.flatnonzero(events["name"] == dialects.ORT_CAP)):
        notes.append(
            f"onnxruntime reached its cap and dropped {dialects.dropped_by_ort(whole[cap[0]]):,} later events."
        )
    if left_open.any():
        events["detail"] = categorical(np.where(left_open, STILL_OPEN, events["detail"].astype(object)).tolist())
    allocations = _allocations(others["i"] + others["I"], zero, identities)
    windows = events["category"] == ("window" if not header and (events["source"] == "torch").any() else None)
    base = parsed.base or (0 if zero > _UNIX_US else None)
    trace = Trace(
        events[~windows].reset_index(drop=True) if windows.any() else events,
        allocations,
        identities.processes,
        identities.threads,
        steps=_steps(events),
        windows=list(zip(events.loc[windows, "start"].tolist(), events.loc[windows, "end"].tolist(), strict=True)),
        notes=notes,
        epoch=None if base is None else base + zero * 1000,
    )
    return header.restore(trace) if header else trace


def _times(events: Sequence[Event]) -> tuple[Any, Any]:
    ts, dur = (np.fromiter(map(attrgetter(key), events), float, len(events)) for key in ("ts", "dur"))
    return ts, dur


def _table(events: list[Event], start: Any, duration: Any, identities: Identities, own: bool) -> pd.DataFrame:
    """A meaning is looked up once for each name and category, on the first event that has them."""
    (name_codes, names), (cat_codes, cats) = (distinct(list(map(attrgetter(key), events))) for key in ("name", "cat"))
    dialect = own_format.meaning if own else dialects.dialect_of(cats, names)
    if dialect is dialects.paddle:
        shorter, names = distinct([dialects.without_duration(name) for name in names])
        name_codes, start = shorter[name_codes], _paddle_starts(events, start)
    codes, _ = pd.factorize(name_codes * len(cats) + cat_codes)
    # Codes are given in order of appearance, so each new one is the highest so far.
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    meanings = [dialect(msgspec.structs.replace(events[i], name=names[name_codes[i]])) for i in firsts.tolist()]
    columns = {
        key: coded(codes, [getattr(each, key) for each in meanings]) for key in ("name", "category", "source", "detail")
    }
    on_device = np.array([each.on_device for each in meanings], dtype=bool)[codes]
    pid, tid = identities.number(events)
    table = event_table(
        len(events), **columns, start=start, end=start + duration, pid=pid, tid=tid, on_device=on_device
    )
    if own:
        return own_format.with_arguments(table, events)
    if on_device.any():
        _link(table, events)
    return table


class _PaddleArguments(msgspec.Struct):
    start_time: str


def _paddle_starts(events: list[Event], start: Any) -> Any:
    """`ts` is rounded down to a microsecond, which is longer than some events. The arguments hold nanoseconds."""
    decode = msgspec.json.Decoder(_PaddleArguments).decode
    try:
        exact = np.rint(np.array([decode(event.args).start_time.removesuffix(" us") for event in events], float) * 1000)
    except (ValueError, msgspec.DecodeError):
        return start
    lag = start - exact
    return exact + lag.max() if np.ptp(lag) <= 1000 else start


def _link(table: pd.DataFrame, events: list[Event]) -> None:
    places = np.flatnonzero(table["on_device"] | (table["category"] == "runtime"))
    arguments = [events[place].arguments() for place in places.tolist()]
    links = [_whole(each.get("correlation", each.get("correlation id")), NO_LINK) for each in arguments]
    table.loc[places, "correlation"] = links
    table.loc[places, "bytes"] = [_whole(each.get("bytes"), math.nan) for each in arguments]


def _whole(value: object, otherwise: Any) -> Any:
    return value if isinstance(value, int) and abs(value) < 1 << 62 else otherwise


def _allocations(instants: list[Event], zero: int, identities: Identities) -> pd.DataFrame:
    found = [each for each in instants if each.name == "[memory]" and abs(each.ts) < _LATEST_US]
    rows = []
    for event, pid, tid in zip(found, *(each.tolist() for each in identities.number(found)), strict=True):
        if change := _allocation(event):
            rows.append((round((event.ts - zero) * 1000), pid, tid, *change))
    return allocation_table(rows)


def _allocation(event: Event) -> tuple[str, int, int] | None:
    arguments = event.arguments()
    if "increase_bytes" in arguments:
        if event.cat.startswith("Reserved"):
            return None
        device = re.sub(r"^Place\((.*)\)$", r"\1", str(arguments.get("place")))
        change, in_use = arguments["increase_bytes"], arguments.get("current_allocated")
    else:
        kind, number = _whole(arguments.get("Device Type"), 0), _whole(arguments.get("Device Id"), -1)
        device = _TORCH_DEVICES.get(kind, f"device {kind}") + (f":{number}" if number >= 0 else "")
        device = str(arguments.get("device", device))
        change, in_use = arguments.get("Bytes"), arguments.get("Total Allocated")
    return (device, change, _whole(in_use, 0)) if _whole(change, 0) else None


def _steps(events: pd.DataFrame) -> list[Step]:
    """torch's and Paddle's step events are numbered. Data loading counts if it is on the step's own thread."""
    marks = events[events["category"] == "step"].sort_values("start")
    loads = events[events["category"] == "data"].sort_values("start")
    steps = []
    for mark in marks.itertuples():
        if number := re.fullmatch(r"Profiler?Step#(\d{1,15})", mark.name):
            inside = loads[slice(*loads["start"].searchsorted([mark.start, mark.end]))]
            own = inside[(inside["pid"] == mark.pid) & (inside["tid"] == mark.tid)]
            data_s = covered(own["start"], own["end"]) / 1e9
            steps.append(Step(0, int(number[1]), "recorded", mark.start, mark.end, data_s))
    return steps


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
