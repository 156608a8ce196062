"""A frame as a table to read. A column's name says how its numbers are written."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import pandas as pd

from perflab.core import units
from perflab.core.paths import clipped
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
    left = len(frame) - most
    more = f"{units.counted(left, 'more row is', 'more rows are')} not shown." if left > 0 else ""
    return Table(columns, title, f"{more} {note}".strip())


def share_cell(share: float) -> Cell:
    """With its bar. Below 10% it has one decimal, and what is there at all is never written as nothing."""
    text = f"{share:.0%}" if abs(share) >= 0.0995 or not share else "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"
    return Cell(text, bar=min(1.0, max(0.0, share)))


def _cell(name: str, value: Any) -> Cell:
    if pd.isna(value) is True or (isinstance(value, numbers.Real) and not math.isfinite(value)):
        return Cell("")
    if pd.api.types.is_bool(value):
        return Cell("yes" if value else "no")
    if not pd.api.types.is_number(value):
        text = str(value)
        return Cell(clipped(text, _LONGEST_TEXT))
    if "change" in name.split("_") and value > 0:
        return Cell("+" + _cell(name.replace("change", "by"), value).text)
    if name.endswith(_SHARES):
        return share_cell(value) if name == "share" else Cell(share_cell(value).text)
    if name.endswith("_per_s"):
        return Cell(f"{units.size(value)}/s" if "bytes" in name else units.rate(value))
    if name.endswith("_s"):
        return Cell(units.seconds(value))
    if name.endswith("bytes"):
        return Cell(units.size(value))
    if name.endswith("flops"):
        return Cell(units.rate(value))
    if value == int(value):
        return Cell(f"{value:.0f}" if name in ("pid", "step") else f"{value:,.0f}")
    return Cell(f"{value:,.2f}" if abs(value) >= 0.1 else f"{value:.2g}")
