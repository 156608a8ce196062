"""One name's results over time. A line ends where the shapes, the settings or the machine changed."""

from collections.abc import Callable, Sequence
from datetime import datetime

import matplotlib.dates
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from perflab.commands.dashboard.history_table import amount
from perflab.commands.dashboard.series import Point, Series, in_series, is_sound, points_of, why_apart
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.frames import TEXT
from perflab.render.figures import new_figure, own_style
from perflab.render.text import printable
from perflab.render.view import Block, Column, Table, View
from perflab.store.circumstances import shapes_in_words
from perflab.store.entries import PROFILED
from perflab.store.facts import Listed
from perflab.widgets.charts import picture

# Okabe and Ito's colours, each with a marker of its own.
_STYLES = (("#0072B2", "o"), ("#D55E00", "s"), ("#009E73", "^"), ("#CC79A7", "D"), ("#E69F00", "v"), ("#56B4E9", "P"))
_MOST_MARKED = 100
_LONGEST_LABEL = 40
_DRIFT = "These were measured at different times, so the machine's drift is in them. A race settles a small change."


def trend_frame(rows: Sequence[Listed]) -> pd.DataFrame:
    """A row for each figure of each whole, right run. Only those of one `label` and `series` can be compared."""
    points = list(filter(is_sound, points_of(rows)))
    numbers = {id(point): each.number for each in in_series(points) for point in each.points}
    kinds: dict[str, object] = {"id": TEXT, "created": "datetime64[us, UTC]", "label": TEXT}
    kinds |= dict.fromkeys(("value_s", "low_s", "high_s", "value_bytes"), float) | {"verdict": TEXT, "series": "int64"}
    return pd.DataFrame([(*_values(point), numbers[id(point)]) for point in points], columns=list(kinds)).astype(kinds)


def _values(point: Point) -> tuple[object, ...]:
    (entry, _), (label, unit, value, low, high, verdict) = point
    seconds, size = (value, None) if unit == "s" else (None, value)
    return entry.id, entry.created, label, seconds, low, high, size, verdict


def trend_view(name: str, kind: str, rows: Sequence[Listed]) -> View:
    points = points_of(rows)
    if not (sound := list(filter(is_sound, points))):
        raise PerflabError(f"The {kind} results called {name!r} have no time or size of a whole, right run to follow.")
    unit = sound[-1].headline.unit
    found = in_series([point for point in sound if point.headline.unit == unit])
    # What was measured last matters most, even if it has been measured only once.
    ranked = sorted(found, key=lambda each: (each.points[-1].row is not sound[-1].row, -len(each.points)))
    shown = [each for each in found if each in ranked[: len(_STYLES)]]
    split = {each.label for each in found if each.number > 1}
    series = {each.label + f" ({each.number})" * (each.label in split): each for each in shown}
    doubts = [f"These differ in {why_apart(found)}, so they are split. No gain or loss is given across that."] * bool(
        split
    )
    if left := len(points) - len(sound):
        doubts.append(f"{units.counted(left, 'figure is', 'figures are')} left out, being partial or of wrong outputs.")
    if any(point.headline.verdict == PROFILED for each in shown for point in each.points):
        doubts.append("A time with the profiler has its overhead in it.")
    if doubted := sum(bool(row.facts.doubts) for row in rows):
        doubts.append(f"{units.counted(doubted, 'result has', 'results have')} a warning in its headline.")
    rest = f"{len(found) - len(shown):,} rarer ones are not shown. " * (len(found) > len(shown))
    table = Table(_columns(series, unit, bool(split)), note=rest + _DRIFT * (unit == "s"))
    blocks: list[Block] = [table, picture("Over time", _figure(series, unit))]
    return View(
        f"trend: {name}", f"{units.counted(len(rows), 'result')} of {kind}", " ".join(doubts), [], blocks, tuple(doubts)
    )


def _columns(series: dict[str, Series], unit: str, split: bool) -> list[Column]:
    figures: dict[str, Callable[[list[float]], str]] = {
        "results": lambda values: f"{len(values):,}",
        "first": lambda values: amount(values[0], unit),
        "latest": lambda values: amount(values[-1], unit),
        "change": lambda values: f"{values[-1] / values[0] - 1:+.1%}" if len(values) > 1 else "",
        "least": lambda values: amount(min(values), unit),
        "most": lambda values: amount(max(values), unit),
    }
    values = [[point.headline.value for point in each.points] for each in series.values()]
    columns = [
        Column.of("", list(series), numeric=False),
        Column.of("shape", [shapes_in_words(each.circumstances) * split for each in series.values()], numeric=False),
        *(Column.of(title, list(map(say, values))) for title, say in figures.items()),
        Column.of("split by", [" and ".join(each.apart) for each in series.values()], numeric=False),
    ]
    return [each for each in columns if any(cell.text for cell in each.cells)]


@own_style()
def _figure(series: dict[str, Series], unit: str) -> Figure:
    figure = new_figure(4, 0.55)
    axes, zone = figure.subplots(), datetime.now().astimezone().tzinfo
    lines = []
    for each, (colour, marker) in zip(series.values(), _STYLES, strict=False):
        when = matplotlib.dates.date2num([point.row.entry.created for point in each.points])
        figures = pd.DataFrame([point.headline for point in each.points])[["value", "low", "high"]].astype(float)
        few = len(when) <= _MOST_MARKED
        style = {"marker": marker, "markersize": 5} if few else {"marker": ".", "markersize": 2, "linestyle": ""}
        lines += axes.plot(when, figures["value"], color=colour, linewidth=1.2, **style)  # type: ignore[arg-type]
        if few:
            axes.vlines(when, figures["low"], figures["high"], color=colour, alpha=0.4)
    # A wide interval is cut off, so that it doesn't flatten the rest.
    axes.set_ylim(0, 1.25 * max(point.headline.value for each in series.values() for point in each.points))
    locator = matplotlib.dates.AutoDateLocator(zone, minticks=3, maxticks=8)
    axes.xaxis.set(major_locator=locator, major_formatter=matplotlib.dates.ConciseDateFormatter(locator, zone))
    low, high = axes.get_xlim()
    if max(len(each.points) for each in series.values()) == 1 and high - low > 300:
        axes.set_xlim((low + high) / 2 - 0.5, (low + high) / 2 + 0.5)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: amount(value, unit)))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="0.92")
    labels = [printable(name if len(name) <= _LONGEST_LABEL else f"{name[:30]}…{name[-9:]}") for name in series]
    for text in figure.legend(lines, labels, loc="outside upper left", ncols=3, frameon=False).get_texts():
        text.set_parse_math(False)
    return figure
