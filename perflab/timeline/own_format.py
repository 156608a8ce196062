"""A trace result as Chrome's events, with all that is needed to load it again.

What the format has no place for goes into one metadata event, which viewers pass over.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.core.span_log import USER
from perflab.timeline.chrome_json import Event, raw
from perflab.timeline.dialects import Meaning
from perflab.timeline.record import NO_LINK, Step, Trace, Usage, categorical

FORMAT = 1
HEADER = "perflab"
STEP = "perflab.step"
# Chrome's `cat` is a list. The second entry says which profiler an event came from.
_FROM = ",from:"


class Header(msgspec.Struct):
    format: int
    epoch: int | None
    windows: list[tuple[int, int]]
    steps: list[Step]
    usage: list[Usage]
    workers: dict[int, int]
    notes: list[str]

    def restore(self, trace: Trace) -> Trace:
        events = trace.events.assign(worker=trace.events["pid"].map(self.workers).fillna(0).astype("int64"))
        kept = {key: getattr(self, key) for key in ("epoch", "windows", "steps", "usage")}
        return dataclasses.replace(trace, events=events, notes=[*self.notes, *trace.notes], **kept)


class _Arguments(msgspec.Struct, omit_defaults=True):
    detail: str = ""
    on_device: bool = False
    correlation: int = NO_LINK
    bytes: float | None = None


def find_header(metadata: Sequence[Event]) -> Header | None:
    found = next((event.arguments() for event in metadata if event.name == HEADER), None)
    if found is None:
        return None
    if isinstance(found.get("format"), int) and found["format"] > FORMAT:
        raise PerflabError(
            f"The trace has format {found['format']}, and this perflab reads up to {FORMAT}. Upgrade it."
        )
    try:
        header = msgspec.convert(found, Header, str_keys=True)
        rows = [*header.windows, *header.steps, *header.usage, *header.workers.items(), [(header.epoch or 0) // 2]]
        if any(isinstance(each, int) and abs(each) >= 1 << 62 for row in rows for each in row):
            raise ValueError("a number is too large")
        return header
    except (ValueError, msgspec.ValidationError) as error:
        raise PerflabError(f"The trace's {HEADER!r} event is damaged: {error}.") from None


def meaning(event: Event) -> Meaning:
    category, marked, source = event.cat.rpartition(_FROM)
    return Meaning(event.name, category, source) if marked else Meaning(event.name, event.cat, USER)


def with_arguments(table: pd.DataFrame, events: Sequence[Event]) -> pd.DataFrame:
    decode, nothing = msgspec.json.Decoder(_Arguments).decode, _Arguments()
    try:
        found = [decode(event.args) if len(event.args) > 2 else nothing for event in events]
    except msgspec.DecodeError as error:
        raise PerflabError(f"An event of the trace has damaged arguments: {error}.") from None
    if all(each is nothing for each in found):
        return table
    return table.assign(
        detail=categorical([each.detail for each in found]),
        on_device=np.array([each.on_device for each in found], dtype=bool),
        correlation=np.array([each.correlation for each in found], dtype=np.int64),
        bytes=np.array([each.bytes for each in found], dtype=float),
    )


def chrome_events(result: Result) -> Iterator[Event]:
    """The header and the names come first, so that a file that is cut short still has them."""
    header, threads = _header(result), result.tables["threads"]
    home = int(threads["pid"].iloc[0]) if len(threads) else 0
    yield Event("M", HEADER, pid=home, tid=0, args=msgspec.Raw(msgspec.json.encode(header)))
    for pid, process in threads[["pid", "process"]].drop_duplicates().itertuples(index=False):
        yield Event("M", "process_name", pid=pid, tid=0, args=raw({"name": process}))
    for each in threads.itertuples():
        yield Event("M", "thread_name", pid=each.pid, tid=each.tid, args=raw({"name": each.thread}))
    homes = dict(zip(threads["worker"][::-1].tolist(), threads["pid"][::-1].tolist(), strict=True))
    for number, step in enumerate(header.steps):
        if step.end is not None and step.state == "recorded":
            pid, arguments = homes.get(step.worker, home), raw({"step": step.step})
            yield Event("b", "step", STEP, step.start / 1000, pid=pid, tid=0, id=number, args=arguments)
            yield Event("e", "step", STEP, step.end / 1000, pid=pid, tid=0, id=number)
    yield from _whole_events(result.tables["events"])
    for each in result.tables["allocations"].itertuples() if "allocations" in result.tables else ():
        ts, change = _microseconds(each.time_s), {"Bytes": each.bytes, "Total Allocated": each.in_use_bytes}
        yield Event(
            "i", "[memory]", "memory", ts, pid=each.pid, tid=each.tid, args=raw(change | {"device": each.device})
        )
        yield Event(
            "C", f"{each.device} memory", "memory", ts, pid=each.pid, tid=0, args=raw({"bytes": each.in_use_bytes})
        )


def chrome_json(result: Result) -> bytes:
    """One event a line."""
    lines = msgspec.json.Encoder().encode_lines(list(chrome_events(result)))
    return b'{"displayTimeUnit":"ms","traceEvents":[\n' + lines.rstrip().replace(b"\n", b",\n") + b"\n]}\n"


def _whole_events(events: pd.DataFrame) -> Iterator[Event]:
    cats = events["category"].where(events["source"] == USER, events["category"] + _FROM + events["source"])
    times = (np.rint(events[key] * 1e9) / 1000 for key in ("start_s", "duration_s"))
    columns = [events["name"], cats, *times, events["pid"], events["tid"]]
    made = [Event("X", *row) for row in zip(*(column.tolist() for column in columns), strict=True)]
    extras = events[["detail", "on_device", "correlation", "bytes"]]
    places = np.flatnonzero((extras["detail"] != "") | extras["on_device"] | (extras["correlation"] != NO_LINK))
    for place, (*rest, size) in zip(places.tolist(), extras.iloc[places].itertuples(index=False), strict=True):
        arguments = _Arguments(*rest, None if math.isnan(size) else size)  # type: ignore[call-arg]
        made[place].args = msgspec.Raw(msgspec.json.encode(arguments))
    return iter(made)


def _header(result: Result) -> Header:
    threads, recording = result.tables["threads"], result.meta["recording"]
    steps = [
        Step(
            each.worker, each.step, each.state, (start := round(each.start_s * 1e9)), start + round(each.step_s * 1e9)
        )._replace(data_s=_known(each.data_s), samples=_known(each.samples))
        for each in (result.tables["steps"].itertuples() if "steps" in result.tables else ())
    ]
    return Header(
        FORMAT,
        recording["epoch_ns"],
        recording["windows_ns"],
        [*steps, *(Step(*each) for each in recording["unfinished_steps"])],
        [Usage(*each) for each in recording["usage"]],
        dict(zip(threads["pid"].tolist(), threads["worker"].tolist(), strict=True)),
        recording["notes"],
    )


def _known(value: Any) -> float | None:
    return None if math.isnan(value) else float(value)


def _microseconds(seconds: float) -> float:
    return round(seconds * 1e9) / 1000
