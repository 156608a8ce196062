"""A frame as a table to read. A column's name says how its numbers are written."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from perflab.core import units
from perflab.render.view import Cell, Column, Table

_LONGEST_TEXT = 70
_SHARES = ("share", "utilisation")


def frame_table(frame: pd.DataFrame, titles: Mapping[str, str], most: int, title: str = "", note: str = "") -> Table:
    """`titles` names the columns to show. Those that the frame lacks, or has nothing in, are left out."""
    shown = frame[:most]
    columns: list[Column] = []
    for name, heading in titles.items():
        cells = [_cell(name, value) for value in shown.get(name, ())]
        if any(cell.text for cell in cells):
            numeric = pd.api.types.is_numeric_dtype(shown[name])
            columns.append(Column(heading, cells, numeric, code=not numeric and not columns))
    more = f"{len(frame) - most:,} more rows are not shown." if len(frame) > most else ""
    return Table(columns, title, f"{more} {note}".strip())


def _cell(name: str, value: Any) -> Cell:
    if isinstance(value, str):
        return Cell(value if len(value) <= _LONGEST_TEXT else value[: _LONGEST_TEXT - 1] + "…")
    if pd.isna(value) or not math.isfinite(value):
        return Cell("")
    if name.endswith(_SHARES):
        return Cell(
            units.percent(value if value >= 0.01 else round(value, 3)), bar=min(1, value) if name == "share" else None
        )
    if name.endswith("_per_s"):
        return Cell(f"{units.size(value)}/s" if "bytes" in name else units.rate(value))
    if name.endswith("_s"):
        return Cell(units.seconds(value))
    if name.endswith("bytes"):
        return Cell(units.size(value))
    if name.endswith("flops"):
        return Cell(units.rate(value))
    return Cell(
        f"{value:.0f}" if name in ("pid", "step") else f"{value:,.0f}" if value == int(value) else f"{value:.2f}"
    )
