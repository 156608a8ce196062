"""The view of a `profile` result: hot spots, and a flame graph for each thread."""

from collections import defaultdict
from typing import Any

import pandas as pd

from perflab.core import units
from perflab.core.result import Result
from perflab.render.view import Block, Box, Cell, Column, Flame, Layout, Table

HOT_SPOTS = 12
_MOST_THREADS = 4
_NARROWEST_BOX = 0.004
_DEEPEST_BOX = 40
_LONGEST_LABEL = 60


def profile_view(result: Result) -> Layout:
    frame, samples = result.frame, result.meta["samples"]
    context = [
        "every call recorded" if samples is None else units.counted(samples, "sample"),
        units.seconds(result.meta["wall_s"], 2 if result.meta["wall_s"] < 0.1 else 3),
    ]
    if frame.empty:
        return Layout(context, "", [])
    top = next(frame.itertuples())
    where = f" ({place(top)})" if place(top) else ""
    lead = f"{label(top)}{where} has the most time of its own: {units.percent(top.share)}."
    threads = result.tables["threads"]
    shown = threads.loc[threads["total_s"].nlargest(_MOST_THREADS).index].sort_index()["thread"]
    stacks = result.tables["stacks"]
    blocks: list[Block] = [_hot_spots(frame, counted=samples is None)]
    blocks += [_flame(stacks[stacks["thread"] == name], name if len(threads) > 1 else "") for name in shown]
    if len(threads) > _MOST_THREADS:
        times = Column.of("time", [units.seconds(value) for value in threads["total_s"][:100]])
        blocks.append(Table([Column.of("thread", list(threads["thread"][:100]), False), times], "Threads"))
    return Layout(context, lead, blocks)


def label(row: Any) -> str:
    """A function's name or, for a statement of a cell, its text."""
    text = str(row.source or row.function)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def place(row: Any) -> str:
    return f"{row.file}:{row.line}" if row.line else str(row.file)


def _hot_spots(frame: pd.DataFrame, counted: bool) -> Table:
    count = max(1, min(HOT_SPOTS, int((frame["self_s"] > 0).sum())))
    rows, rest = list(frame[:count].itertuples()), frame[count:]
    rest = rest[rest["self_s"] > 0]

    def time(value: float) -> str:
        # A sampler knows nothing finer than its millisecond.
        return units.seconds(value, 3 if value >= 0.1 else 2 if counted or value >= 0.01 else 1)

    table = [
        (label(row), place(row), time(row.self_s), row.share, time(row.total_s), f"{row.calls:,.0f}") for row in rows
    ]
    if len(rest):
        table.append((f"{len(rest):,} more", "", time(rest["self_s"].sum()), rest["share"].sum(), "", ""))
    names, places, own, shares, totals, calls = map(list, zip(*table, strict=True))
    columns = [
        Column.of("function", names, numeric=False, code=True),
        Column.of("where", places, numeric=False),
        Column.of("own time", own),
        Column(
            "share", [Cell(units.percent(share if share >= 0.01 else round(share, 3)), bar=share) for share in shares]
        ),
        Column.of("with callees", totals),
    ]
    return Table([*columns, Column.of("calls", calls)] if counted else columns)


def _flame(stacks: pd.DataFrame, thread: str) -> Flame:
    total = stacks["self_s"].sum()
    wide = stacks[(stacks["total_s"] >= total * _NARROWEST_BOX) & (stacks["total_s"] > 0)]
    children = defaultdict(list)
    for row in wide[wide["depth"] < _DEEPEST_BOX].sort_values("total_s", kind="stable").itertuples():
        children[row.parent].append(row)
    boxes = []
    edges = {-1: 0.0}
    pending = list(children[-1])
    while pending:
        row = pending.pop()
        start, width = edges[row.parent], row.total_s / total
        edges[row.parent], edges[row.node] = start + width, start
        own_code = row.file.startswith("Cell ") or ("/" not in row.file and row.function == "<module>")
        boxes.append(Box(row.depth, start, width, label(row), place(row), units.seconds(row.total_s, 2), own_code))
        pending.extend(children[row.node])
    note = f"Frames more than {_DEEPEST_BOX} deep are not drawn." if (wide["depth"] >= _DEEPEST_BOX).any() else ""
    return Flame(f"Flame graph{f' of {thread}' if thread else ''}", boxes, note)
