"""The summaries of a trace. Each is worked out from the stored tables, whole or split by thread."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from perflab.core.frames import TEXT
from perflab.core.span_log import USER
from perflab.timeline.nesting import by_lane, nest, uncovered_starts
from perflab.timeline.record import PHASES, Usage

LANE = ["pid", "tid"]
UNATTRIBUTED = "<unattributed>"
# Compute is the first of these that a worker has. A phase's span may only be waiting for what is under it.
_COMPUTE = (("kernel",), ("operator",), ("forward", "backward", "optimizer", "compute"))


@dataclass(frozen=True)
class Source:
    """`by` is `LANE` to split by thread, or else empty. Events are in order of start."""

    tables: Mapping[str, pd.DataFrame]
    meta: Mapping[str, Any]
    by: list[str]

    @property
    def events(self) -> pd.DataFrame:
        return self.tables["events"]

    @property
    def wall_s(self) -> float:
        return float(self.meta["recorded_s"]) or np.nan


def names(source: Source) -> pd.DataFrame:
    return _by_name(source.events, source.by)


def is_span(events: pd.DataFrame) -> pd.Series:
    """Whether the user marked it, whatever its category."""
    return (events["source"] == USER) | (events["category"] == "user")


def spans(source: Source) -> pd.DataFrame:
    return _by_name(source.events[is_span(source.events)], source.by)


def operators(source: Source) -> pd.DataFrame:
    events = source.events[source.events["category"] == "operator"]
    table = _by_name(events, source.by, **({"device_s": ("device_s", "sum")} if events["device_s"].any() else {}))
    table = table.drop(columns="category").assign(share=table["self_s"] / table["self_s"].sum())
    return table.sort_values("self_s", ascending=False, kind="stable", ignore_index=True)


def kernels(source: Source) -> pd.DataFrame:
    events = source.events[source.events["on_device"] & (source.events["category"] != "annotation")]
    table = _by_name(events, source.by, bytes=("bytes", "sum")).drop(columns="self_s")
    moved = table["bytes"].where(table["bytes"] > 0)
    return table.assign(
        bytes=moved, bytes_per_s=moved / table["total_s"], share=table["total_s"] / table["total_s"].sum()
    )


def overview(source: Source) -> pd.DataFrame:
    """`total_s` is the time in which at least one event of the category ran."""
    events = source.events[[*LANE, "category", "start_s", "duration_s", "self_s"]]
    events = events[events["category"] != "step"]
    keys = [*source.by, "category"]
    groups = events.assign(merged=_new_time(events, keys)).groupby(keys, sort=False, observed=True)
    table = groups.agg(calls=("merged", "size"), total_s=("merged", "sum"), self_s=("self_s", "sum")).reset_index()
    return _with_rest(table.sort_values("total_s", ascending=False, kind="stable"), "category", events, source)


def phases(source: Source) -> pd.DataFrame:
    """A phase inside another counts for itself alone, and threads that are in one phase together count once."""
    events = source.events
    pieces = _innermost_pieces(events[events["category"].isin(PHASES)]).rename(columns={"category": "phase"})
    keys = [*source.by, "phase"]
    table = pieces.assign(total_s=_new_time(pieces, keys)).groupby(keys, observed=True)["total_s"].sum().reset_index()
    table = _with_rest(table.sort_values("phase", key=lambda each: each.map(PHASES.index)), "phase", pieces, source)
    steps = source.tables.get("steps")
    if steps is not None and (count := steps.loc[steps["state"] == "recorded", "step"].nunique()):
        table["per_step_s"] = table["total_s"] / count
    work = events[events["on_device"] & (events["category"] != "annotation")]
    if len(work) and not source.by:
        launched = work.groupby(work["phase"].astype(TEXT).replace("", UNATTRIBUTED))["duration_s"].sum()
        table["device_s"] = table["phase"].map(launched).fillna(0.0)
    return table


def communication(source: Source) -> pd.DataFrame:
    """For each worker: how long it communicated, and how much of that it computed through."""
    rows, keys = [], source.by or ["worker"]
    talking = source.events[source.events["category"] == "communication"]
    for worker, talk in talking.groupby("worker"):
        start, end = _computing(source.events[source.events["worker"] == worker], talk)
        edges = np.column_stack([start, end]).ravel() if len(start) else [0.0]
        computed = np.append(0, np.repeat(np.cumsum(end - start), 2)[:-1]) if len(start) else [0.0]
        for key, own in talk.groupby(keys, observed=True):
            until = (own["start_s"] + own["duration_s"]).to_numpy()
            since = uncovered_starts(own["start_s"], until)
            overlap = (np.interp(until, edges, computed) - np.interp(since, edges, computed)).sum()
            rows.append((*key, len(own), (until - since).sum(), computed[-1], overlap))
    table = pd.DataFrame(rows, columns=[*keys, "calls", "communication_s", "compute_s", "overlap_s"])
    exposed = (table["communication_s"] - table["overlap_s"]).clip(lower=0)
    return table.assign(exposed_s=exposed, overlap_share=table["overlap_s"] / table["communication_s"])


def memory(source: Source) -> pd.DataFrame:
    """`peak_bytes` is the most that the device held right after one of the row's allocations."""
    changes = source.tables.get("allocations")
    if changes is None or changes.empty:
        return pd.DataFrame()
    taken = changes["bytes"] > 0
    parts = {
        "allocations": taken,
        "allocated_bytes": changes["bytes"].clip(lower=0),
        "frees": ~taken,
        "freed_bytes": -changes["bytes"].clip(upper=0),
    }
    groups = changes.assign(**parts, peak=changes["in_use_bytes"].where(taken)).groupby(
        [*source.by, "device", "name"], sort=False, observed=True
    )
    table = groups.agg(**{key: (key, "sum") for key in parts}, peak_bytes=("peak", "max")).reset_index()
    return table.sort_values("allocated_bytes", ascending=False, kind="stable", ignore_index=True)


def cpu(source: Source) -> pd.DataFrame:
    """`utilisation` is a process's share of the cores that it may use, or a thread's share of one."""
    usage = pd.DataFrame(source.meta["recording"]["usage"], columns=Usage._fields)
    usage = usage.drop(columns="thread").astype(float)
    usage = usage[usage["tid"].notna() == bool(source.by)]
    usage["busy_s"] = usage["machine_busy"] * usage["wall_s"]
    keys = source.by or ["pid"]
    groups = usage.astype(dict.fromkeys(keys, "int64")).groupby(keys, observed=True)
    table = groups[["cpu_s", "wall_s", "busy_s"]].sum(min_count=1).assign(cores=groups["cores"].max()).reset_index()
    used = table["cpu_s"] / table["wall_s"]
    table = table.assign(
        cores_used=used, utilisation=used / table["cores"], machine_utilisation=table["busy_s"] / table["wall_s"]
    )
    return table.drop(columns=["busy_s", "cores", *["machine_utilisation"] * bool(source.by)])


VIEWS: dict[str, Callable[[Source], pd.DataFrame]] = {
    view.__name__: view for view in (names, overview, phases, operators, kernels, communication, memory, spans, cpu)
}


def _by_name(events: pd.DataFrame, by: list[str], **more: tuple[str, str]) -> pd.DataFrame:
    """A span inside one of its own name counts once in `total_s`. Operators add up, as in torch's tables."""
    keys, counted = [*by, "name", "category"], events["duration_s"].to_numpy(copy=True)
    if (loose := (events["category"] != "operator").to_numpy()).any() and events["depth"].any():
        counted[loose] = _new_time(events if loose.all() else events[loose], [*LANE, "name", "category"])
    table = (
        events.assign(counted=counted)
        .groupby(keys, sort=False, observed=True)
        .agg(
            calls=("counted", "size"),
            total_s=("counted", "sum"),
            self_s=("self_s", "sum"),
            **{f"{how}_s": ("duration_s", how) for how in ("mean", "min", "max")},
            **more,
        )
    )
    return table.reset_index().sort_values("total_s", ascending=False, kind="stable", ignore_index=True)


def _new_time(events: pd.DataFrame, keys: list[str]) -> Any:
    """The part of each event that no earlier one with the same keys covers."""
    start, duration = events["start_s"].to_numpy(), events["duration_s"].to_numpy()
    group = events.groupby(keys, sort=False, observed=True).ngroup().to_numpy() if keys else None
    return (duration - (uncovered_starts(start, start + duration, group) - start)).clip(0).round(9)


def _with_rest(table: pd.DataFrame, label: str, events: pd.DataFrame, source: Source) -> pd.DataFrame:
    """Add the recorded time that none of the events covers, and each row's share of the recorded time."""
    if table.empty:
        return table
    if source.by:
        busy = events.assign(busy=_new_time(events, LANE)).groupby(LANE)["busy"].sum()
        rest = (source.wall_s - busy).rename("total_s").reset_index()
    else:
        rest = pd.DataFrame({"total_s": [source.wall_s - _new_time(events, []).sum()]})
    rest = rest.assign(**{label: UNATTRIBUTED}, total_s=rest["total_s"].fillna(0).clip(lower=0).round(9))
    if "calls" in table:
        rest = rest.assign(calls=0, self_s=rest["total_s"])
    table = pd.concat([table.astype({label: TEXT}), rest], ignore_index=True)
    return table.assign(share=table["total_s"] / source.wall_s)


def _innermost_pieces(events: pd.DataFrame) -> pd.DataFrame:
    """The lanes cut wherever an event starts or ends, each piece with its innermost event's category."""
    lane = events.groupby(LANE).ngroup().to_numpy(np.int64)
    start = np.rint(events["start_s"].to_numpy() * 1e9).astype(np.int64)
    end = start + np.rint(events["duration_s"].to_numpy() * 1e9).astype(np.int64)
    order = by_lane(lane, start, end)
    lanes, cuts = np.tile(lane, 2), np.append(start, end)
    in_turn = np.lexsort((cuts, lanes))
    lanes, cuts = lanes[in_turn], cuts[in_turn]
    owner = nest(lane[order], start[order], end[order]).innermost(lanes[:-1], cuts[:-1])
    held = owner >= 0
    pieces = events[[*LANE, "category"]].take(order[owner[held]]).astype({"category": TEXT})
    pieces = pieces.assign(start_s=cuts[:-1][held] / 1e9, duration_s=np.diff(cuts)[held] / 1e9)
    return pieces.sort_values("start_s", kind="stable")


def _computing(events: pd.DataFrame, talk: pd.DataFrame) -> tuple[Any, Any]:
    """Disjoint intervals in which some lane computed. One that is inside a communication call does not."""
    work = next((found for kinds in _COMPUTE if len(found := events[events["category"].isin(kinds)])), events[:0])
    both = pd.concat([work, talk])
    is_talk = np.arange(len(both)) >= len(work)
    lanes = np.tile(both.groupby(LANE).ngroup().to_numpy(), 2)
    cuts = np.append(both["start_s"], both["start_s"] + both["duration_s"])
    order = np.lexsort((cuts, lanes))
    working, talking = (np.append(kind * 1, kind * -1)[order].cumsum()[:-1] for kind in (~is_talk, is_talk))
    free = (working > 0) & (talking == 0)
    start, end = cuts[order][:-1][free], cuts[order][1:][free]
    start, end = start[(order := np.argsort(start))], end[order]
    start = uncovered_starts(start, end)
    return start[end > start], end[end > start]
