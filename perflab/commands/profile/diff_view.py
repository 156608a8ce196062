"""The view of two profiles' difference: the functions that changed most, and a differential flame graph."""

import numpy as np
import pandas as pd

from perflab.commands.profile.flames import flame_graph
from perflab.commands.profile.view import HOT_SPOTS
from perflab.core import units
from perflab.core.result import Result
from perflab.profiling.profile import label, place
from perflab.render.view import Cell, Column, Layout, Table, Tone

_TONES: dict[str, Tone] = dict.fromkeys(("faster", "smaller", "gone"), "good")
_TONES |= dict.fromkeys(("slower", "larger", "new"), "bad")
_TONES["unclear"] = "doubt"


def profile_diff_view(result: Result) -> Layout:
    unit = unit_of(result)

    def amount(value: float) -> str:
        return "0" if not value else units.seconds(value, 2) if unit == "s" else units.size(value)

    was, now = result.meta[f"before_{unit}"], result.meta[f"after_{unit}"]
    lead = f"{'The time' if unit == 's' else 'The peak'} went from {amount(was)} to {amount(now)}"
    lead += f": {units.significant(now / was, 2)} of what it was." if was else "."
    context = [f"{result.meta['a']['id']} before, {result.meta['b']['id']} after"]
    frame = result.frame[(result.frame[f"before_{unit}"] > 0) | (result.frame[f"after_{unit}"] > 0)]
    if frame.empty:
        return Layout(context, lead, [])
    shown, rest = frame[:HOT_SPOTS], frame[HOT_SPOTS:]
    rows, more = list(shown.itertuples()), [""] * bool(len(rest))

    def figures(name: str) -> list[float]:
        return [*shown[f"{name}_{unit}"], *(rest[f"{name}_{unit}"].sum() for _ in more)]

    own = "self time" if unit == "s" else "own memory"
    columns = [
        Column.of("function", [*map(label, rows), *(f"{len(rest):,} more" for _ in more)], numeric=False, code=True),
        Column.of("where", [*map(place, rows), *more], numeric=False),
        Column.of(f"{own} before", [amount(each) for each in figures("before")]),
        Column.of("after", [amount(each) for each in figures("after")]),
        Column.of("change", ["+" * bool(each > 0) + amount(each) for each in figures("change")]),
        Column(
            "verdict", [*(Cell(row.verdict, _TONES.get(row.verdict, "plain")) for row in rows), *map(Cell, more)], False
        ),
    ]
    if frame[["calls_before", "calls_after"]].notna().all(axis=None):
        columns.insert(5, Column.of("calls", [*(f"{row.calls_before:,} → {row.calls_after:,}" for row in rows), *more]))
    stacks = result.tables["stacks"]
    totals = [f"total_before_{unit}", f"total_after_{unit}"]
    flame = flame_graph(stacks.assign(width=_widths(stacks, unit)), ["width", *totals], unit, amount)
    return Layout(context, lead, [Table(columns), flame])


def unit_of(result: Result) -> str:
    return "s" if "before_s" in result.frame else "bytes"


def _widths(stacks: pd.DataFrame, unit: str) -> list[float]:
    """Wide enough for both profiles, so that what has gone can be seen as well as what is new."""
    widths: list[float] = np.maximum(stacks[f"before_{unit}"], stacks[f"after_{unit}"]).tolist()
    for node, parent in reversed(list(enumerate(stacks["parent"].tolist()))):
        if parent >= 0:
            widths[parent] += widths[node]
    return widths
