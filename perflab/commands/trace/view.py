"""The view of a `trace` result: its most telling summary, the timeline, the user's spans, and the rest folded away."""

from dataclasses import replace

import pandas as pd

from perflab.core import units
from perflab.core.result import Result
from perflab.render.frame_tables import frame_table
from perflab.render.view import Block, Layout

_MOST_ROWS = 12
_TIMES = {"calls": "calls", "total_s": "total", "self_s": "own", "mean_s": "mean", "min_s": "min", "max_s": "max"}
_SUMMARIES = {
    "phases": (
        "Model phases",
        {"phase": "phase", "total_s": "total", "share": "share", "per_step_s": "a step", "device_s": "on devices"},
    ),
    "spans": ("Your spans", {"name": "span", "category": "category", **_TIMES}),
    "operators": ("Operators", {"name": "operator", **_TIMES, "device_s": "on devices", "share": "share"}),
    "names": ("All events", {"name": "name", "category": "category", **_TIMES}),
    "steps": (
        "Steps",
        {"step": "step", "state": "state", "step_s": "time", "data_s": "data loading", "samples_per_s": "samples/s"},
    ),
    "overview": (
        "Overview by category",
        {"category": "category", "calls": "events", "total_s": "overlaps merged", "share": "share", "self_s": "own"},
    ),
    "kernels": (
        "Kernels and device copies",
        {"name": "name", "category": "category", **_TIMES, "bytes": "bytes", "bytes_per_s": "rate", "share": "share"},
    ),
    "communication": (
        "Communication",
        {"worker": "worker", "calls": "calls", "communication_s": "communicating", "compute_s": "computing"}
        | {"overlap_s": "both", "exposed_s": "exposed", "overlap_share": "overlapped"},
    ),
    "memory": (
        "Memory",
        {"name": "name", "device": "device", "allocations": "allocations", "allocated_bytes": "allocated"}
        | {"frees": "frees", "freed_bytes": "freed", "peak_bytes": "device's peak"},
    ),
    "cpu": (
        "CPU utilisation",
        {"pid": "process", "cpu_s": "CPU time", "wall_s": "elapsed", "cores_used": "cores used"}
        | {"utilisation": "of its cores", "machine_utilisation": "whole machine"},
    ),
}


def trace_view(result: Result) -> Layout:
    tables, events = result.tables, result.tables["events"]
    present = [name for name in _SUMMARIES if len(tables.get(name, ()))]
    if "names" in present and len(tables["names"]) == len(tables.get("spans", ())):
        present.remove("names")
    # With no operators under them, phases say less than the user's own spans do.
    if "operators" not in present:
        present.sort(key=lambda name: name != "spans")
    blocks: list[Block] = []
    for name in present:
        title, columns = _SUMMARIES[name]
        table = frame_table(tables[name], columns, _MOST_ROWS, title if blocks else "")
        blocks.append(replace(table, folded=False) if blocks and name in ("phases", "spans") else table)
    if events.empty:
        hint = "" if result.findings else "No events. Mark code with perflab.span, or use torch or Paddle."
        return Layout(["no events"], _about_steps(result) or hint, [each for each in blocks if "steps" in present])
    from perflab.commands.trace.picture import timeline_block

    blocks.insert(1, timeline_block(result))
    context = [
        units.counted(len(events), "event"),
        units.counted(len(tables["threads"]), "thread"),
        f"{units.seconds(result.meta['recorded_s'])} recorded",
    ]
    return Layout(context, f"{_about_steps(result)} {_longest(tables.get('operators', result.frame))}".strip(), blocks)


def _about_steps(result: Result) -> str:
    if (steps := result.tables.get("steps")) is None:
        return ""
    recorded = steps[steps["state"] == "recorded"]
    typical = (recorded if len(recorded) else steps)[["step_s", "data_s", "samples_per_s"]].median()
    data = f", {units.seconds(typical['data_s'])} of it loading data" if typical["data_s"] > 0 else ""
    rate = f", at {units.rate(typical['samples_per_s'])} samples a second" if typical["samples_per_s"] > 0 else ""
    which = "recorded " * bool(len(recorded) and len(result.tables["events"]))
    return f"The median {which}step takes {units.seconds(typical['step_s'])}{data}{rate}."


def _longest(table: pd.DataFrame) -> str:
    top = table.loc[table["self_s"].idxmax()]
    kind = "Of the operators, " if "category" not in table else ""
    return f"{kind}{top['name'][:70]!r} has the most self time: {units.seconds(top['self_s'])}."
