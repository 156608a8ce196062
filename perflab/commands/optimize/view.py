"""The view of an `optimize` result."""

import pandas as pd

from perflab.commands.shared.ratios import meta_in_words
from perflab.core import units
from perflab.core.result import Result
from perflab.render.view import Block, Cell, Column, Layout, Table

_VIEW_OPS = ("Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity")
_MOST_ROWS = 15


def optimize_view(result: Result) -> Layout:
    frame, operators, checks = result.frame, result.tables["operators"], result.tables["checks"]
    views = operators[operators["op"].str.capitalize().str.rstrip("_").isin(_VIEW_OPS)]
    lead = (
        f"Wrote {result.meta['output']}: {operators['before'].sum():,} → {operators['after'].sum():,} nodes, "
        f"{views['before'].sum():,} → {views['after'].sum():,} of them views."
    )
    lead = f"{lead} {meta_in_words(result)}".strip()
    if "memory" in result.tables:
        peak, unshared = (units.size(result.meta[key]) for key in ("peak_bytes", "peak_unshared_bytes"))
        floor = " or more" if result.tables["buffers"]["bytes"].isna().any() else ""
        lead += f" Activations peak at {peak}{floor} with views in place, and {unshared}{floor} without."
    lead += " Its speed was not measured, and fewer nodes are often no faster: `run` races it against the original."
    ran = frame[frame["enabled"]]
    most = max([1, *ran["rewrites"]])
    passes = [
        Column.of("pass", list(ran["pass"]), numeric=False, code=True),
        Column("rewrites", [Cell(f"{count:,}", bar=count / most) for count in ran["rewrites"]]),
        Column.of("nodes", [f"{row.nodes_before:,} → {row.nodes_after:,}" for row in ran.itertuples()]),
        Column.of("time", [units.seconds(value, 2) for value in ran["seconds"]]),
        Column.of("what it does", list(ran["description"]), numeric=False),
    ]
    pictured = ran[ran["pass"].isin(result.tables["pictures"]["pass"])]
    best = max(pictured.itertuples(index=False), key=lambda row: row.nodes_before - row.nodes_after, default=None)
    note = f"plot({best[0]!r}) draws what a pass changed, before and after." if best else ""
    counts = [Column.of(name, list(map(str, operators[name])), name != "op") for name in operators]
    blocks: list[Block] = [Table(passes, note=note), Table(counts, "Operators before and after"), *plan_blocks(result)]
    if len(checks):
        errors = Column.of("max error", [f"{error:.2g}" for error in checks["max_error"]])
        blocks.append(Table([Column.of("inputs", list(checks["inputs"]), numeric=False), errors], "Checks"))
    return Layout([result.meta["model"]], lead, blocks)


def plan_blocks(result: Result) -> list[Block]:
    if "views" not in result.tables:
        return []
    views, peak = result.tables["views"], result.tables["peak"]
    groups = views.groupby(["inplace", "reason"])["bytes"].agg(size="size", sum=_known_sum).reset_index()[::-1]
    decisions = [
        Column(
            "decision", [Cell("in place", "good") if yes else Cell("copy", "plain") for yes in groups["inplace"]], False
        ),
        Column.of("because", list(groups["reason"]), numeric=False),
        Column.of("views", [f"{count:,}" for count in groups["size"]]),
        Column.of("bytes", _sizes(groups["sum"])),
    ]
    top = peak[:_MOST_ROWS]
    tensors = [
        Column.of("tensor", list(top["tensor"]), numeric=False, code=True),
        Column.of("bytes", _sizes(top["bytes"])),
        Column.of("live in steps", [f"{row.first_step} to {row.last_step}" for row in top.itertuples()]),
    ]
    more = f"And {len(peak) - len(top):,} smaller ones. " if len(peak) > len(top) else ""
    title = f"{views['inplace'].sum():,} of {units.counted(len(views), 'view')} can be in place"
    return [
        Table(decisions, title, 'tables["views"] has each decision.'),
        Table(tensors, "The tensors that make the peak", f"{more}plot('memory') draws the whole plan."),
    ]


def _known_sum(values: pd.Series) -> float:
    return float(values.sum(min_count=1))


def _sizes(values: pd.Series) -> list[str]:
    return [units.size(value) for value in values]
