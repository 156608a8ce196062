"""The table of a race that is still going. It has no verdicts, since the error rate allows only for planned looks."""

import math
from collections.abc import Sequence

from perflab.commands.shared.ratios import ratio_texts
from perflab.core import units
from perflab.render.view import Cell, Column, Table, View
from perflab.timing.tables import Standing

_NOT_YET = "…"


def interim_view(title: str, status: str, rows: Sequence[Standing]) -> View:
    slowest = max((row.median_s for row in rows if row.median_s > 0), default=math.inf)
    medians = [
        Cell(units.seconds(row.median_s, 2), bar=row.median_s / slowest) if row.median_s > 0 else Cell(_NOT_YET, bar=0)
        for row in rows
    ]
    columns = [Column.of("variant", [row.variant for row in rows], numeric=False), Column("median", medians)]
    if len(rows) > 1:
        texts = [ratio_texts(row.ratio.value, row.ratio.low, row.ratio.high, "") for row in rows]
        columns.append(Column.of("ratio", [ratio or _NOT_YET for ratio, _ in texts]))
        columns.append(Column.of("95% interval", ["", *(interval or _NOT_YET for _, interval in texts[1:])]))
    states = [Cell(row.state, "bad" if row.state == "failed" else "plain") for row in rows]
    columns += [Column.of("samples", [f"{row.samples:,}" for row in rows]), Column("state", states, numeric=False)]
    return View(title, status, "Still measuring. Verdicts and the output check follow.", [], [Table(columns)])
