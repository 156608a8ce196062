"""A trace as it was recorded or read, before any arithmetic. Times are whole nanoseconds."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from perflab.core.frames import TEXT
from perflab.core.paths import whole_text

PHASES = ("data", "forward", "backward", "optimizer")
NO_LINK = -1
TEXTS = ("name", "category", "source", "detail")
# `correlation` ties work on a device to the call that launched it. `worker` tells merged traces apart.
_NUMBERS = {"start": 0, "end": 0, "pid": 0, "tid": 0, "worker": 0, "on_device": False, "correlation": NO_LINK}
_ALLOCATIONS = {"time": "int64", "pid": "int64", "tid": "int64", "device": TEXT, "bytes": "int64", "in_use": "int64"}


class Step(NamedTuple):
    """The step in which a recording ended has no `end`."""

    worker: int
    step: int
    state: str
    start: int
    end: int | None
    data_s: float | None = None
    samples: float | None = None


class Usage(NamedTuple):
    """CPU time in a recorded stretch: a thread's or, with no `tid`, a whole process's."""

    pid: int
    tid: int | None
    cpu_s: float
    wall_s: float
    cores: float
    machine_busy: float | None
    thread: str | None = None


def event_table(count: int = 0, **columns: Any) -> pd.DataFrame:
    """Columns that are not given take their defaults."""
    texts = {name: columns.get(name, constant("", count)) for name in TEXTS}
    numbers = {
        name: np.broadcast_to(np.asarray(columns.get(name, value), dtype=type(value)), count).copy()
        for name, value in {**_NUMBERS, "bytes": np.nan}.items()
    }
    return pd.DataFrame(texts | numbers, copy=False)


def allocation_table(rows: Sequence[tuple[Any, ...]] = ()) -> pd.DataFrame:
    """`bytes` is negative for a release. `in_use` is the device's total afterwards."""
    return pd.DataFrame(list(rows), columns=list(_ALLOCATIONS)).astype(_ALLOCATIONS)


def constant(text: str, count: int) -> pd.Categorical:
    return coded(np.zeros(count, dtype=int), [text])


def coded(codes: Any, texts: Iterable[str]) -> pd.Categorical:
    """`texts[codes]`, where the texts may repeat, and may hold what is not Unicode."""
    places: dict[str, int] = {}
    order = np.array([places.setdefault(whole_text(text), len(places)) for text in texts], dtype=int)
    return pd.Categorical.from_codes(order[codes], pd.Index(list(places), dtype=TEXT), validate=False)


def categorical(texts: Sequence[str]) -> pd.Categorical:
    return coded(*distinct(texts))


def distinct(values: Sequence[Any]) -> tuple[Any, list[Any]]:
    """A code for each value, and the value for each code."""
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    if len(places) == 1:
        return np.zeros(len(values), dtype=int), list(places)
    return np.fromiter(map(places.__getitem__, values), int, len(values)), list(places)


@dataclass(frozen=True)
class Trace:
    """`windows` are the stretches that were recorded. `epoch` is the Unix time at which this trace's clock read 0."""

    events: pd.DataFrame = field(default_factory=event_table)
    allocations: pd.DataFrame = field(default_factory=allocation_table)
    processes: Mapping[int, str] = field(default_factory=dict)
    threads: Mapping[tuple[int, int], str] = field(default_factory=dict)
    steps: Sequence[Step] = ()
    usage: Sequence[Usage] = ()
    windows: Sequence[tuple[int, int]] = ()
    notes: Sequence[str] = ()
    epoch: int | None = None

    @property
    def origin(self) -> int:
        """When the first recorded thing happened."""
        starts = [start for start, _ in self.windows] + ([self.events["start"].min()] if len(self.events) else [])
        return int(min(starts or [step.start for step in self.steps], default=0))

    def shifted(self, by: int) -> "Trace":
        return dataclasses.replace(
            self,
            events=self.events.assign(start=self.events["start"] + by, end=self.events["end"] + by),
            allocations=self.allocations.assign(time=self.allocations["time"] + by),
            steps=[
                each._replace(start=each.start + by, end=None if each.end is None else each.end + by)
                for each in self.steps
            ],
            windows=[(start + by, end + by) for start, end in self.windows],
            epoch=None if self.epoch is None else self.epoch - by,
        )


def join(traces: Sequence[Trace]) -> Trace:
    """Traces on one clock as one. Of two names for a thread, the earlier trace's stands."""
    if len(traces) < 2:
        return traces[0] if traces else Trace()
    tables = [each.events for each in traces]
    events = pd.concat([table.drop(columns=list(TEXTS)) for table in tables], ignore_index=True)
    return Trace(
        events.assign(**{name: union_categoricals([table[name] for table in tables]) for name in TEXTS}),
        pd.concat([each.allocations for each in traces], ignore_index=True),
        {pid: name for each in traces[::-1] for pid, name in each.processes.items()},
        {lane: name for each in traces[::-1] for lane, name in each.threads.items()},
        [step for each in traces for step in each.steps],
        [usage for each in traces for usage in each.usage],
        [window for each in traces for window in each.windows],
        list(dict.fromkeys(note for each in traces for note in each.notes)),
        next((each.epoch for each in traces if each.epoch is not None), None),
    )
