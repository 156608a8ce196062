"""What a pipeline did, as frames and findings."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from perflab.core import units
from perflab.graph.accounts import Box, PassAccount, PipelineReport, Plan
from perflab.graph.dataflow import live_bytes, plan_buffers
from perflab.graph.passes.catalogue import PassSpec, catalogue
from perflab.graph.quantizers.protocol import Quantizer
from perflab.workloads.inputs.shapes import assumed_sizes

NO_SPEED_UP = (
    "inplace_views is a plan, and changes nothing in an ONNX model: onnxruntime already lets views share their "
    "input's buffer, so expect no speed-up from it."
)


def pipeline_tables(report: PipelineReport) -> dict[str, pd.DataFrame]:
    before, after = report.operators_before, report.operators_after
    counts = [(op, before.get(op, 0), after.get(op, 0)) for op in sorted({*before, *after})]
    counts.sort(key=lambda row: (-abs(row[1] - row[2]), -row[2]))
    boxes = [(name, *box) for name, account in report.accounts.items() for box in account.picture]
    return {
        "passes": passes_table(report),
        "operators": pd.DataFrame(counts, columns=["op", "before", "after"]),
        "pictures": pd.DataFrame(boxes, columns=["pass", *Box._fields]),
        **(plan_tables(report.plan) if report.plan else {}),
    }


def passes_table(report: PipelineReport) -> pd.DataFrame:
    """A pass that ran several times has one row, so the node counts are a running account."""
    rows, nodes = [], sum(report.operators_before.values())
    for name, spec in catalogue().items():
        account = report.accounts.get(name, PassAccount())
        rows.append(
            {"pass": name, "owner": spec.owner, "enabled": name in report.accounts}
            | {"rewrites": account.rewrites, "seconds": account.seconds}
            | {"nodes_before": nodes, "nodes_after": nodes - account.nodes_removed, "description": spec.description}
        )
        nodes -= account.nodes_removed
    return pd.DataFrame(rows)


def plan_tables(plan: Plan) -> dict[str, pd.DataFrame]:
    steps = plan.flow.steps
    views = [(each.step.name, each.step.op, each.inplace, each.reason, each.bytes) for each in plan.decisions]
    own = set(map(id, steps))
    shared = plan_buffers(plan.flow, [each.step for each in plan.decisions if each.inplace and id(each.step) in own])
    memory = pd.DataFrame(
        [(index, step.name, step.op) for index, step in enumerate(steps)], columns=["step", "node", "op"]
    )
    memory["live_bytes"] = live_bytes(shared, len(steps))
    memory["unshared_bytes"] = live_bytes(plan_buffers(plan.flow, []), len(steps))
    peak = int(memory["live_bytes"].argmax()) if steps else 0
    rows = [
        (str(value), number, buffer.bytes, buffer.first, buffer.last, buffer.first <= peak <= buffer.last)
        for number, buffer in enumerate(shared)
        for value in buffer.values
    ]
    buffers = pd.DataFrame(rows, columns=["tensor", "buffer", "bytes", "first_step", "last_step", "at_peak"])
    buffers = buffers.astype({"bytes": float, "at_peak": bool})
    at_peak = buffers[buffers["at_peak"]].drop_duplicates("buffer").sort_values("bytes", ascending=False)
    return {
        "views": pd.DataFrame(views, columns=["node", "op", "inplace", "reason", "bytes"]).astype(
            {"inplace": bool, "bytes": float}
        ),
        "memory": memory,
        "buffers": buffers.drop(columns="at_peak"),
        "peak": at_peak.drop(columns="at_peak").reset_index(drop=True),
    }


def plan_meta(tables: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    if "memory" not in tables:
        return {}
    memory = tables["memory"]
    return {
        "peak_bytes": int(max(memory["live_bytes"], default=0)),
        "peak_unshared_bytes": int(max(memory["unshared_bytes"], default=0)),
    }


def pipeline_findings(report: PipelineReport, assumed: Mapping[str, int]) -> list[str]:
    if report.plan is None:
        return []
    flow, findings = report.plan.flow, [] if report.plan.applied else [NO_SPEED_UP]
    made = [value for step in flow.steps for value in step.outputs if value not in flow.weights]
    if unknown := sum(value not in flow.sizes for value in made):
        findings.append(
            f"The memory plan leaves out {units.counted(unknown, 'tensor')} of {len(made):,} whose size isn't known "
            "before the model runs, so its peaks are too low."
        )
    return findings + assumed_sizes(assumed)


def left_in_float(specs: Sequence[PassSpec], report: PipelineReport, lead: str) -> list[str]:
    """If quantisers ran, and none of them takes convolutions."""
    taken = {op for spec in specs if isinstance(spec, Quantizer) for op in spec.operators}
    count = report.operators_after.get("Conv", 0)
    left = units.counted(count, "convolution is", "convolutions are")
    return [f"{lead}{left} left in float. `quantize` takes those too."] * bool(count and taken and "Conv" not in taken)
