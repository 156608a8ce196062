"""Any number of results side by side. Each figure is set against the oldest that was measured in the same way."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from perflab.commands.dashboard.history_table import amount, status_cells
from perflab.commands.dashboard.series import Point, Series, in_series, is_sound, points_of, variant_of, why_apart
from perflab.commands.diff.likeness import UNLIKE
from perflab.commands.diff.times import DRIFT
from perflab.commands.shared.ratios import ratio_columns
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.findings import caveats
from perflab.core.frames import TEXT
from perflab.core.paths import clipped
from perflab.render.figures import BLUE, TONE_COLOURS, name_rows, new_figure, own_style, tidy
from perflab.render.view import Block, Cell, Column, Table, Tone, View
from perflab.store.circumstances import machine_in_words, settings_in_words, shapes_in_words
from perflab.store.entries import PROFILED, Headline
from perflab.store.facts import Listed
from perflab.timing.intervals import Estimate, difference, judge
from perflab.widgets.charts import picture

_MOST_ROWS, _MOST_BARS, _LONGEST_TEXT = 100, 30, 30
_REFERENCE = "reference"
_NOT_PAIRED = (
    f"These were not measured in turns, so a change under {units.percent(DRIFT)} is not called one. "
    "`run --vs` and `compare` race things side by side."
)


class _Line(NamedTuple):
    point: Point
    ratio: Estimate
    verdict: str
    against: Listed | None = None


def _compared(rows: Sequence[Listed]) -> tuple[list[_Line], list[Series]]:
    """As in a diff, results with one variant each are compared whatever it is called."""
    points = points_of(rows)
    sound = list(filter(is_sound, points))
    lone = len({(each.row.entry.id, variant_of(each)) for each in points}) == len(
        {each.row.entry.id for each in points}
    )
    series = in_series(sound, by_label=not lone)
    lines = []
    for each in series:
        first, *later = each.points
        lines.append(_Line(first, Estimate(), _REFERENCE if later else UNLIKE))
        lines += [_Line(point, *_judged(first.headline, point.headline), first.row) for point in later]
    unsound = (point for point in points if not is_sound(point))
    lines += [_Line(point, Estimate(), point.row.facts.ended or point.headline.verdict) for point in unsound]
    return lines, series


def _judged(before: Headline, after: Headline) -> tuple[Estimate, str]:
    plain = Estimate(after.value / before.value)
    if before.unit == "bytes":
        return plain, "same" if after.value == before.value else "smaller" if after.value < before.value else "larger"
    ends = [end for each in (after, before) for end in (each.low, each.high) if end]
    if len(ends) < 4:
        return plain, "unclear"
    change = difference(Estimate(after.value, *ends[:2]).log(), Estimate(before.value, *ends[2:]).log())
    ratio = change.exp() if math.isfinite(change.high - change.low) else plain
    return ratio, judge(ratio, DRIFT)


def comparison_frame(rows: Sequence[Listed]) -> pd.DataFrame:
    return _frame(_compared(rows)[0])


def _frame(lines: Sequence[_Line]) -> pd.DataFrame:
    kinds: dict[str, object] = dict.fromkeys(("id", "name", "label"), TEXT)
    kinds |= dict.fromkeys(("value_s", "value_bytes", "ratio", "ratio_low", "ratio_high"), float)
    kinds |= dict.fromkeys(("verdict", "against"), TEXT)
    values = [
        (
            *(row.entry.id, row.entry.name, headline.label),
            *(headline.value if headline.unit == unit else None for unit in ("s", "bytes")),
            *(ratio.value, ratio.low, ratio.high, verdict, against and against.entry.id),
        )
        for (row, headline), ratio, verdict, against in lines
    ]
    return pd.DataFrame(values, columns=list(kinds)).astype(kinds)


def comparison_view(rows: Sequence[Listed]) -> View:
    lines, series = _compared(rows)
    if not lines:
        raise PerflabError("None of these has a time or a size to compare. Diff takes two results of any one kind.")
    doubts = list(_doubts(rows, lines, series))
    blocks: list[Block] = [_table(lines[:_MOST_ROWS], len(lines))]
    for unit in ("s", "bytes"):
        if len(drawn := [line for line in lines if line.point.headline.unit == unit and is_sound(line.point)]) > 1:
            note = (
                f"The first {_MOST_BARS}. " * (len(drawn) > _MOST_BARS) + "A grey bar has nothing to be compared with."
            )
            blocks.append(picture("Side by side", _figure(drawn[:_MOST_BARS], unit), note))
    warnings = caveats("doubt", *(f"{_called(row)}: {row.facts.doubts}" for row in rows if row.facts.doubts))
    notes = [_NOT_PAIRED] * any(line.against and line.point.headline.unit == "s" for line in lines)
    lead = " ".join(filter(None, [_changes(lines), *doubts]))
    return View(
        "comparison",
        units.counted(len(rows), "result"),
        lead,
        [*warnings, *notes],
        [*blocks, _setups(rows)],
        tuple(doubts),
    )


def _changes(lines: Sequence[_Line]) -> str:
    verdicts = pd.Series([line.verdict for line in lines if line.against], dtype=object).value_counts()
    said = ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.items())
    return said and f"Against the oldest figure that was measured in the same way: {said}."


def _doubts(rows: Sequence[Listed], lines: Sequence[_Line], series: Sequence[Series]) -> Iterator[str]:
    if apart := why_apart(series):
        yield f"No gain or loss is given between results that differ in {apart}."
    if len(kinds := sorted({row.entry.kind for row in rows})) > 1:
        yield f"No gain or loss is given between kinds of result ({', '.join(kinds)})."
    elif not apart and len(series) > 1 and not any(line.against for line in lines):
        yield "They have no variant in common, so no gain or loss is given."
    if unsound := sum(not is_sound(line.point) for line in lines):
        yield f"{units.counted(unsound, 'figure is', 'figures are')} partial or of wrong outputs, and not compared."
    if empty := len(rows) - len({line.point.row.entry.id for line in lines}):
        yield f"{units.counted(empty, 'result has', 'results have')} no figure."
    if any(line.verdict == "faster" for line in lines):
        yield "One result's outputs were not compared with another's."
    if any(line.point.headline.verdict == PROFILED for line in lines):
        yield "A time with the profiler has its overhead in it."


def _called(row: Listed) -> str:
    return f"{clipped(row.entry.name, _LONGEST_TEXT)} ({row.entry.id[:6]})"


def _names(lines: Sequence[_Line]) -> list[str]:
    """Each one's result and, unless all are of one variant, its variant."""
    labels = ["" if line.point.row.facts.ended else clipped(line.point.headline.label, _LONGEST_TEXT) for line in lines]
    several = len(set(labels) - {""}) > 1
    return [
        _called(line.point.row) + f", {label}" * bool(several and label)
        for line, label in zip(lines, labels, strict=True)
    ]


def _table(lines: Sequence[_Line], count: int) -> Table:
    def figure(point: Point) -> str:
        caveat = "partial" if point.row.facts.ended else PROFILED * (point.headline.verdict == PROFILED)
        return amount(point.headline.value, point.headline.unit) + f" ({caveat})" * bool(caveat)

    ratio, interval, _ = ratio_columns(_frame(lines))
    tones: dict[str, Tone] = {"faster": "good", "smaller": "good", "slower": "bad", "larger": "bad", "unclear": "doubt"}
    verdicts = [
        Cell(line.verdict, tones.get(line.verdict, "plain" if is_sound(line.point) else "bad")) for line in lines
    ]
    columns = [
        Column.of("result", _names(lines), numeric=False),
        Column.of("figure", [figure(line.point) for line in lines]),
        *(ratio, interval, Column("verdict", verdicts, numeric=False)),
    ]
    note = "A ratio is to the reference above it. " * any(line.against for line in lines)
    note += f"{count - len(lines):,} more rows are in the view's `comparison`." * (count > len(lines))
    return Table([column for column in columns if any(cell.text for cell in column.cells)], note=note.strip())


def _setups(rows: Sequence[Listed]) -> Table:
    """What is the same in all is said once, under the table."""
    circumstances = [row.facts.circumstances for row in rows]

    def settings(variants: dict[str, dict[str, object]]) -> Iterator[str]:
        for name, own in variants.items():
            if said := settings_in_words({key: value for key, value in own.items() if key != "engine"}):
                yield f"{name}: {said}" if len(variants) > 1 else said

    texts = {
        "kind": [row.entry.kind for row in rows],
        "model": [row.entry.model for row in rows],
        "shape": list(map(shapes_in_words, circumstances)),
        "engine": [row.facts.engine for row in rows],
        "settings": [
            "; ".join(filter(None, [settings_in_words(each.settings), *settings(each.variants)]))
            for each in circumstances
        ],
        "machine": list(map(machine_in_words, circumstances)),
        "status": [", ".join(cell.text for cell in status_cells(row.facts)) for row in rows],
    }
    same = {title: cells[0] for title, cells in texts.items() if len(set(cells)) == 1}
    columns = [
        Column.of(title, [clipped(each, 200) for each in cells], numeric=False)
        for title, cells in texts.items()
        if title not in same
    ]
    shared = "; ".join(f"{title} {clipped(text, 200)}" for title, text in same.items() if text)
    names = [Column.of("result", list(map(_called, rows)), numeric=False)] * bool(columns)
    return Table([*names, *columns], "What differs", f"The same in all: {shared}." * bool(shared), folded=False)


@own_style()
def _figure(lines: Sequence[_Line], unit: str) -> Figure:
    headlines = [line.point.headline for line in lines]
    scale, title = units.time_unit(max(each.value for each in headlines)) if unit == "s" else (1e6, "MB")
    figure = new_figure(len(lines), 0.3)
    axes = figure.subplots()
    colours = [TONE_COLOURS["plain"] if line.verdict == UNLIKE else BLUE for line in lines]
    axes.barh(range(len(lines)), [each.value / scale for each in headlines], color=colours)
    # A wide interval is cut off, so that it doesn't shrink the bars.
    axes.set_xlim(0, 1.25 * max(each.value for each in headlines) / scale)
    for place, each in enumerate(headlines):
        if each.low and each.high:
            axes.hlines(place, each.low / scale, each.high / scale, color="black", linewidth=1.2)
    axes.set_xlabel(title)
    name_rows(axes, _names(lines), lines=1)
    tidy(axes)
    return figure
