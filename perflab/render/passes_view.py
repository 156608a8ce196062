"""The view of a `passes` result."""

import pandas as pd

from perflab.core import units
from perflab.core.result import Result
from perflab.render.race_view import changes_block
from perflab.render.view import Block, Cell, Column, Layout, Table


def passes_view(result: Result) -> Layout:
    frame, engine = result.frame, result.meta["options"]["engine"]
    fired, idle = frame[frame["fired"]], frame[~frame["fired"]]
    nodes = units.counted(int(result.tables["operators"]["nodes"].sum()), "node")
    lead = f"{len(fired)} of {len(frame)} passes fired on this model. The executed graph has {nodes}."
    blocks: list[Block] = [_table(fired, ""), _table(idle, f"The {len(idle)} passes that didn't fire")]
    blocks += changes_block(result.tables["changes"])
    return Layout([f"{engine} {result.meta['versions'][engine]}"], lead, blocks)


def _table(passes: pd.DataFrame, title: str) -> Table:
    states = [
        Cell("fired", "good")
        if row.fired
        else Cell("on" if row.switchable else "always on")
        if row.enabled
        else Cell("off", "plain")
        for row in passes.itertuples()
    ]
    columns = [
        Column.of("pass", list(passes["pass"]), numeric=False, code=True),
        Column("state", states, numeric=False),
        Column.of("level", list(passes["level"]), numeric=False),
        Column.of("time", [units.seconds(value, 2) for value in passes["seconds"]]),
        Column.of("what it does", list(passes["description"]), numeric=False),
    ]
    return Table(columns, title)
