"""A trace's own tables, in seconds from its start: events, threads, allocations and steps."""

from typing import Any

import numpy as np
import pandas as pd

from perflab.core.frames import TEXT
from perflab.core.paths import whole_text
from perflab.timeline.nesting import Forest, Ints, by_lane, nest
from perflab.timeline.record import NO_LINK, PHASES, Step, Trace, coded

_LANE = ["pid", "tid"]
# These only allocate for whichever operator calls them.
_ALLOCATORS = ("aten::empty", "aten::empty_like", "aten::empty_strided", "aten::resize_")


def base_tables(trace: Trace) -> dict[str, pd.DataFrame]:
    """`trace` must start at 0. Columns of text are left as categories, which are quicker to group by."""
    lanes = pd.concat([trace.events[_LANE], trace.allocations[_LANE]]).groupby(_LANE).ngroup().to_numpy(np.int64)
    events, forest = _nested(trace.events, lanes[: len(trace.events)])
    if (repeats := _dispatched_again(events, forest)).any():
        events, forest = _nested(events[~repeats], forest.lane[~repeats])
    return {
        "steps": _steps(trace),
        "events": _events(events, forest, trace),
        "threads": _threads(events, forest, trace),
        "allocations": _allocations(trace.allocations, lanes[len(trace.events) :], events, forest),
    }


def _nested(events: pd.DataFrame, lane: Ints) -> tuple[pd.DataFrame, Forest]:
    start, end = events["start"].to_numpy(), events["end"].to_numpy()
    # Of two events with the same times, the earlier in the file is the outer, unless the other only labels it.
    first = np.argsort(~events["category"].isin(("annotation", "step")).to_numpy(), kind="stable")
    order = first[by_lane(lane[first], start[first], end[first])]
    return events.take(order).reset_index(drop=True), nest(lane[order], start[order], end[order])


def _dispatched_again(events: pd.DataFrame, forest: Forest) -> Any:
    """torch logs an operator twice where one overload only calls another, and counts it once in its own tables."""
    name, parent = events["name"].cat.codes.to_numpy(), forest.parent
    operators = ((events["source"] == "torch") & (events["category"] == "operator")).to_numpy()
    if not operators.any():
        return operators
    children = np.bincount(parent[parent >= 0], minlength=len(parent))
    return operators & (parent >= 0) & (name == name[parent]) & (children[parent] == 1)


def _events(events: pd.DataFrame, forest: Forest, trace: Trace) -> pd.DataFrame:
    duration = (forest.end - forest.start) / 1e9
    holder = forest.nearest(events["category"].isin(PHASES).to_numpy())
    phase = np.where(holder >= 0, events["category"].cat.codes.to_numpy(np.int64)[holder], -1)
    on_device, launcher = _launches(events)
    phase[on_device] = phase[launcher]
    launched = np.bincount(launcher, duration[on_device], len(events)).astype(float)
    table = pd.DataFrame(
        {
            "name": events["name"],
            "category": events["category"],
            "start_s": forest.start / 1e9,
            "duration_s": duration,
            "self_s": _self_times(events, forest) / 1e9,
            "pid": events["pid"],
            "tid": events["tid"],
            "step": _step_numbers(events, trace),
            "depth": forest.depth,
            "phase": coded(phase, [*events["category"].cat.categories, ""]),
            "device_s": forest.with_descendants(launched),
            **{key: events[key] for key in ("source", "detail", "worker", "on_device", "correlation", "bytes")},
        },
        copy=False,
    )
    if len(table) and forest.lane[0] != forest.lane[-1]:
        return table.take(np.argsort(forest.start, kind="stable")).reset_index(drop=True)
    return table


def _self_times(events: pd.DataFrame, forest: Forest) -> Ints:
    """Paddle logs an operator's shape inference and kernel as events inside it. Their time is the operator's own."""
    own, parts = forest.self_times(), (events["category"] == "framework").to_numpy()
    if parts.any():
        holder = forest.nearest(~parts)
        moved = np.flatnonzero(parts & (holder >= 0) & (events["category"] == "operator").to_numpy()[holder])
        np.add.at(own, holder[moved], own[moved])
        own[moved] = 0
    return own


def _launches(events: pd.DataFrame) -> tuple[Ints, Ints]:
    """Work on devices, and the call that launched each. Numbers start again with each cycle of a recording."""
    linked = events.loc[events["correlation"] != NO_LINK, ["worker", "correlation", "start", "on_device"]]
    linked = linked.sort_values("start").reset_index(names="place")
    work, calls = linked[linked["on_device"]], linked[~linked["on_device"]]
    found = pd.merge_asof(work, calls, on="start", by=["worker", "correlation"], direction="nearest")
    found = found.dropna(subset="place_y")
    return found["place_x"].to_numpy(np.int64), found["place_y"].to_numpy(np.int64)


def _step_numbers(events: pd.DataFrame, trace: Trace) -> Ints:
    """An event belongs to the latest recorded step to have begun."""
    numbers = np.zeros(len(events), dtype=np.int64)
    recorded = sorted((step for step in trace.steps if step.state == "recorded"), key=lambda step: step.start)
    for worker in {step.worker for step in recorded}:
        starts, steps = np.array([(step.start, step.step) for step in recorded if step.worker == worker]).T
        own = (events["worker"] == worker).to_numpy()
        numbers[own] = steps[(np.searchsorted(starts, events["start"].to_numpy()[own], side="right") - 1).clip(0)]
    return numbers


def _steps(trace: Trace) -> pd.DataFrame:
    steps = pd.DataFrame([step for step in trace.steps if step.end is not None], columns=Step._fields)
    steps = steps.astype(dict.fromkeys(Step._fields, float) | {"worker": "int64", "step": "int64", "state": TEXT})
    step_s = (steps["end"] - steps["start"]) / 1e9
    rate = steps["samples"] / step_s.where(step_s > 0)
    steps = steps.assign(start_s=steps["start"] / 1e9, step_s=step_s, samples_per_s=rate)
    return steps[["step", "state", "start_s", "step_s", "data_s", "samples", "samples_per_s", "worker"]]


def _threads(events: pd.DataFrame, forest: Forest, trace: Trace) -> pd.DataFrame:
    """Each worker's own threads come first, and then its devices' streams."""
    firsts = np.flatnonzero(np.diff(forest.lane, prepend=-1))
    threads = events.loc[firsts, [*_LANE, "worker", "on_device"]].assign(events=np.diff(firsts, append=len(events)))
    lanes = list(zip(threads["pid"].tolist(), threads["tid"].tolist(), strict=True))
    processes = [whole_text(trace.processes.get(pid) or f"process {pid}") for pid, _ in lanes]
    names = [whole_text(trace.threads.get(lane) or f"thread {lane[1]}") for lane in lanes]
    threads.insert(2, "process", pd.array(processes, dtype=TEXT))
    threads.insert(3, "thread", pd.array(names, dtype=TEXT))
    return threads.sort_values(["worker", "on_device"], kind="stable", ignore_index=True)


def _allocations(allocations: pd.DataFrame, lanes: Ints, events: pd.DataFrame, forest: Forest) -> pd.DataFrame:
    """Each is put down to the operator that made it or, outside any, to the innermost event."""
    owner = forest.innermost(lanes, allocations["time"].to_numpy())
    codes = np.full(len(owner), -1)
    if len(inside := np.flatnonzero(owner >= 0)):
        operators = (events["category"] == "operator") & ~events["name"].isin(_ALLOCATORS)
        operator = forest.nearest(operators.to_numpy())[owner[inside]]
        codes[inside] = events["name"].cat.codes.to_numpy()[np.where(operator >= 0, operator, owner[inside])]
    names = coded(codes, [*events["name"].cat.categories, "<unattributed>"] if len(owner) else [])
    table = allocations.assign(name=names, time_s=allocations["time"] / 1e9, in_use_bytes=allocations["in_use"])
    return table[["time_s", "name", "device", "bytes", "in_use_bytes", *_LANE]].sort_values(
        "time_s", kind="stable", ignore_index=True
    )
