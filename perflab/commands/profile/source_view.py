"""Source code, coloured by the time or the memory of each line."""

from typing import Any

import pandas as pd

from perflab.core import units
from perflab.core.paths import clipped
from perflab.profiling.profile import Profile
from perflab.render.frame_tables import share_cell
from perflab.render.view import Cell, Column, Table

_LONGEST_LINE = 110
_LEAST_SHARE = 0.01


def heated_sources(profile: Profile, most: int | None = None, most_lines: int | None = None) -> list[Table]:
    """A table for each function, the dearest first. With limits, cheap functions and cold lines are left out."""
    lines = profile.tables.get("lines")
    if lines is None or lines.empty:
        return []
    amount = f"total_{profile.unit}"
    groups = lines.groupby(["file", "first_line", "function"])
    totals = groups[amount].sum().sort_values(ascending=False)
    shown = totals[totals >= _LEAST_SHARE * totals.max()][:most] if most else totals
    tables = [_table(profile, groups.get_group(key), amount, most_lines) for key in shown.index]
    if len(shown) < len(totals):
        more = f"`view lines` has {units.counted(len(totals) - len(shown), 'more function')}."
        tables[-1] = Table(tables[-1].columns, tables[-1].title, f"{tables[-1].note} {more}".strip(), folded=False)
    return tables


def _table(profile: Profile, lines: pd.DataFrame, amount: str, most: int | None) -> Table:
    whole, note = lines[amount].sum(), ""
    if most and len(lines) > most:
        note = f"These are the dearest {most} of {len(lines):,} lines."
        lines = lines.nlargest(most, amount).sort_index()
    rows = list(lines.itertuples())
    count = "hits" if profile.unit == "s" else "allocations"
    texts = [row.source.expandtabs() for row in rows]
    margin = min((len(text) - len(text.lstrip()) for text in texts if text), default=0)

    def figure(row: Any) -> str:
        return units.seconds(row.total_s, 2) if profile.unit == "s" else profile.amount(row.total_bytes)

    def column(title: str, text: Any) -> Column:
        return Column.of(title, [text(row) if getattr(row, count) else "" for row in rows])

    columns = [
        Column.of("line", [str(row.line) for row in rows]),
        column(count, lambda row: f"{getattr(row, count):,}"),
        column("time" if profile.unit == "s" else "memory", figure),
        *([column("a hit", lambda row: units.seconds(row.per_hit_s, 2))] if profile.unit == "s" else []),
        column("share", lambda row: share_cell(row.share).text),
        Column(
            "source",
            [
                Cell(clipped(text[margin:], _LONGEST_LINE), heat=row.share)
                for text, row in zip(texts, rows, strict=True)
            ],
            False,
            True,
        ),
    ]
    first = rows[0]
    name = first.file if first.function == "<module>" else f"{first.function} ({first.file}:{first.first_line})"
    total = units.seconds(whole, 2) if profile.unit == "s" else profile.amount(whole)
    return Table(columns, f"{name}: {total}", note, folded=False)
