"""Operators' times as tables: by node, by type, by module, and two sets of types side by side."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from perflab.core.errors import PerflabError
from perflab.core.frames import TEXT
from perflab.core.result import Result
from perflab.engines.operators import Totals
from perflab.graph.rows import INPUT, OUTPUT, NodeRow
from perflab.graph.table import graph_table
from perflab.store.entries import Headline, finite
from perflab.timeline.operator_calls import NodeTotal

TOP_LEVEL = "<top level>"
_TEXTS = ["op", "node", "module", "shapes", "device"]
_TIMES = ["calls", "total_s", "share", "mean_s", "min_s", "max_s", "per_run_s"]
_WORK = ["flops", "bytes", "flops_per_s", "bytes_per_s"]


def operator_tables(profiles: Mapping[str, tuple[Sequence[NodeTotal], int]]) -> dict[str, pd.DataFrame]:
    """`profiles` has each variant's nodes and its number of runs. Shares sum to 1 within a variant."""
    parts: dict[str, list[pd.DataFrame]] = {"nodes": [], "types": [], "modules": []}
    for variant, (totals, runs) in profiles.items():
        columns = [field.name for field in dataclasses.fields(NodeTotal)]
        nodes = pd.DataFrame([vars(each) for each in totals], columns=columns)
        nodes = nodes.astype(dict.fromkeys(columns, float) | dict.fromkeys(_TEXTS, TEXT) | {"calls": "int64"})
        parts["nodes"].append(_with_rates(nodes, runs, nodes["calls"])[["op", "node", *_TIMES, *_TEXTS[2:], *_WORK]])
        parts["types"].append(_types(nodes, runs))
        parts["modules"].append(_modules(nodes, runs))
        for frames in parts.values():
            frames[-1] = frames[-1].assign(variant=variant)
    tables = {name: pd.concat(frames, ignore_index=True) for name, frames in parts.items()}
    if (tables["modules"]["module"] == TOP_LEVEL).all():
        del tables["modules"]
    base, *others = profiles
    sides = {name: _per_run(tables["types"], name, runs) for name, (_, runs) in profiles.items()}
    if others:
        pairs = [_side_by_side(sides[base], sides[name]).assign(variant=name) for name in others]
        tables["side_by_side"] = pd.concat(pairs, ignore_index=True)
    return tables


def timed_graph(variant: str, totals: Totals) -> pd.DataFrame:
    """An engine that tells no graph has its operators drawn by module, with no lines between them."""
    if not totals.rows:
        rows = [
            NodeRow(each.node or each.op, each.op, each.module or "", "", shapes=each.shapes or "")
            for each in totals.nodes
        ]
        return graph_table({variant: rows}).assign(time_s=[each.total_s / totals.runs for each in totals.nodes])
    graph, timed = graph_table({variant: totals.rows}), {each.node: each for each in totals.nodes}
    own = [timed.get(row.node) if row.op not in (INPUT, OUTPUT) else None for row in totals.rows]
    return graph.assign(
        shapes=pd.array(
            [(each and each.shapes) or row.shapes for each, row in zip(own, totals.rows, strict=True)], dtype=TEXT
        ),
        time_s=[each.total_s / totals.runs if each else np.nan for each in own],
    )


def diff_operators(a: Result, b: Result) -> Result:
    sides = []
    for result in (a, b):
        variants = result.tables["variants"]
        if len(variants) > 1:
            raise PerflabError(f"{result.name!r} has several variants, which stand side by side in it already.")
        sides.append(_per_run(result.tables["types"], variants["variant"].iloc[0], variants["runs"].iloc[0]))
    findings = [
        "The two were not measured in turns, so the machine may have drifted between them. `ops --vs` avoids that."
    ]
    if a.tables["inputs"].values.tolist() != b.tables["inputs"].values.tolist():
        findings.append("Their inputs differ in name, shape or type.")
    return Result("diff", "", {"types": _side_by_side(*sides)}, {}, findings)


def _with_rates(table: pd.DataFrame, runs: int, work_over: object) -> pd.DataFrame:
    busy = table["total_s"].where(table["total_s"] > 0)
    # Under a profiler's resolution every time may be 0.
    weights = table["total_s"] if busy.notna().any() else table["calls"]
    table = table.assign(
        share=weights / weights.sum(),
        mean_s=table["total_s"] / table["calls"],
        per_run_s=table["total_s"] / runs,
        **{f"{name}_per_s": table[name] / busy for name in ("flops", "bytes")},
        **{name: table[name] / work_over for name in ("flops", "bytes")},
    )
    return table.sort_values("total_s", ascending=False, kind="stable")


def _types(nodes: pd.DataFrame, runs: int) -> pd.DataFrame:
    groups = nodes.groupby("op", sort=False)
    ways = dict.fromkeys(["calls", "total_s", "flops", "bytes"], "sum") | {"min_s": "min", "max_s": "max"}
    # A figure that one node lacks is unknown for its type.
    table = groups.agg(ways).mask(nodes[list(ways)].isna().groupby(nodes["op"], sort=False).any())
    table = table.assign(nodes=groups["node"].count().replace(0, np.nan)).reset_index()
    return _with_rates(table, runs, runs)[["op", "nodes", *_TIMES, *_WORK]]


def _modules(nodes: pd.DataFrame, runs: int) -> pd.DataFrame:
    """Each module with all that is in it, as a tree: a module is followed by its parts, the dearest first."""
    sums: dict[tuple[str, ...], np.ndarray] = {}
    for node in nodes.fillna({"module": "", "flops": 0}).itertuples():
        path = tuple(filter(None, node.module.split("/"))) or (TOP_LEVEL,)
        for depth in range(1, len(path) + 1):
            own = node.total_s * (depth == len(path))
            sums[path[:depth]] = sums.get(path[:depth], 0) + np.array([node.calls, node.total_s, own, node.flops])
    order = sorted(sums, key=lambda path: [(-sums[path[: n + 1]][1], part) for n, part in enumerate(path)])
    columns = ["module", "depth", "calls", "total_s", "self_s", "flops"]
    table = pd.DataFrame([("/".join(path), len(path), *sums[path]) for path in order], columns=columns)
    table = table.astype(dict.fromkeys(columns, float) | {"module": TEXT, "depth": "int64", "calls": "int64"})
    work = table.pop("flops")
    share = table["total_s"] / (nodes["total_s"].sum() or np.nan)
    return table.assign(share=share, per_run_s=table["total_s"] / runs, flops=work.where(work > 0) / runs)


def _per_run(types: pd.DataFrame, variant: str, runs: int) -> pd.DataFrame:
    own = types[types["variant"] == variant].set_index("op")
    return own[["calls", "total_s"]] / runs


def _side_by_side(a: pd.DataFrame, b: pd.DataFrame) -> pd.DataFrame:
    """For one run. The largest change comes first."""
    a, b = (each.fillna(0.0) for each in a.align(b, join="outer"))
    columns = {"calls_before": a["calls"], "calls_after": b["calls"], "before_s": a["total_s"], "after_s": b["total_s"]}
    table = pd.DataFrame(columns).assign(change_s=b["total_s"] - a["total_s"]).rename_axis("op").reset_index()
    return table.sort_values("change_s", key=abs, ascending=False, kind="stable", ignore_index=True)


def ops_headlines(result: Result) -> Iterator[Headline]:
    """The time of a run without the profiler, which may add many times as much."""
    for row in result.tables["variants"].itertuples() if "variants" in result.tables else ():
        yield Headline(str(row.variant), "s", finite(row.unprofiled_s) or 0.0, verdict="" if row.runs else "failed")
