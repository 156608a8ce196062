"""The view of a `passes` result."""

from typing import Any

import pandas as pd

from perflab.commands.optimize.view import plan_blocks
from perflab.commands.shared.race_view import changes_block
from perflab.core import units
from perflab.core.environment import engine_in_words
from perflab.core.result import Result
from perflab.render.view import Block, Cell, Column, Layout, Table


def passes_view(result: Result) -> Layout:
    frame, engine = result.frame, result.meta["options"]["engine"]
    frame = frame.astype({"rewrites": float})
    active, engines = frame["rewrites"] > 0, frame["owner"] == engine
    nodes = units.counted(int(result.tables["operators"]["nodes"].sum()), "node")
    lead = f"{(active & engines).sum()} of {engine}'s {engines.sum()} passes fired on this model"
    if silent := (engines & frame["enabled"] & frame["rewrites"].isna()).sum():
        lead += f" ({silent} more run and keep no count)"
    if not engines.all():
        lead += f", and {(active & ~engines).sum()} of the {(~engines).sum()} others have work to do"
    lead += f". The executed graph has {nodes}."
    blocks: list[Block] = [_table(frame[active], ""), _table(frame[~active], f"The other {(~active).sum()} passes")]
    blocks += [*changes_block(result.tables["changes"]), *plan_blocks(result)]
    return Layout([engine_in_words(result.meta["options"], result.meta["versions"])], lead, blocks)


def _state(row: Any) -> Cell:
    if row.enabled:
        fired = Cell("fired" if row.switchable else "fired, no switch", "good")
        return fired if row.fired else Cell("on" if row.switchable else "always on")
    return Cell("off, would fire", "doubt") if row.rewrites > 0 else Cell("off", "plain")


def _table(passes: pd.DataFrame, title: str) -> Table:
    columns = [
        Column.of("pass", list(passes["pass"]), numeric=False, code=True),
        Column.of("owner", list(passes["owner"]), numeric=False),
        Column("state", [_state(row) for row in passes.itertuples()], numeric=False),
        Column.of("count", [f"{count:,.0f}" if count > 0 else "" for count in passes["rewrites"]]),
        Column.of("level", list(passes["level"].fillna("")), numeric=False),
        Column.of("time", [units.seconds(value, 2) for value in passes["seconds"]]),
        Column.of("what it does", list(passes["description"]), numeric=False),
    ]
    return Table([column for column in columns if any(cell.text for cell in column.cells)], title)
