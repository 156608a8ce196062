"""One name's results over time."""

from datetime import datetime

import matplotlib.dates
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.render.figures import new_figure, own_style
from perflab.render.text import printable
from perflab.render.view import Column, Table, View
from perflab.widgets.charts import picture

# Okabe and Ito's colours, each with a marker of its own.
_STYLES = (("#0072B2", "o"), ("#D55E00", "s"), ("#009E73", "^"), ("#CC79A7", "D"), ("#E69F00", "v"), ("#56B4E9", "P"))
_MOST_MARKED = 100
_LONGEST_LABEL = 40
_DRIFT = "These were measured at different times, so the machine's drift is in them. A race settles a small change."


def trend_view(name: str, kind: str, trend: pd.DataFrame) -> View:
    if trend.empty:
        raise PerflabError(f"The {kind} results called {name!r} have no time or size to follow.")
    timed = bool(trend["value_s"].notna().iloc[-1])
    column, show = ("value_s", units.seconds) if timed else ("value_bytes", units.size)
    trend = trend[trend[column].notna()].assign(value=trend[column])
    groups = sorted(trend.groupby("label", sort=False), key=lambda group: -len(group[1]))
    series = dict(groups[: len(_STYLES)])
    figures = {
        "results": lambda values: f"{len(values):,}",
        "first": lambda values: show(values.iloc[0]),
        "latest": lambda values: show(values.iloc[-1]),
        "change": lambda values: f"{values.iloc[-1] / values.iloc[0] - 1:+.1%}" if len(values) > 1 else "",
        "least": lambda values: show(values.min()),
        "most": lambda values: show(values.max()),
    }
    columns = [Column.of(title, [say(rows["value"]) for rows in series.values()]) for title, say in figures.items()]
    columns = [each for each in columns if any(cell.text for cell in each.cells)]
    rest = f"{len(groups) - len(series):,} rarer ones are not shown. " * (len(groups) > len(series))
    table = Table([Column.of("", list(series), numeric=False), *columns], note=rest + _DRIFT * timed)
    context = f"{units.counted(trend['id'].nunique(), 'result')} of {kind}"
    return View(f"trend: {name}", context, "", [], [table, picture("Over time", _figure(series, timed))])


@own_style()
def _figure(series: dict[str, pd.DataFrame], timed: bool) -> Figure:
    figure = new_figure(4, 0.55)
    axes, zone = figure.subplots(), datetime.now().astimezone().tzinfo
    lines = []
    for rows, (colour, marker) in zip(series.values(), _STYLES, strict=False):
        when = matplotlib.dates.date2num(rows["created"].dt.tz_localize(None).to_numpy())
        few = len(rows) <= _MOST_MARKED
        style = {"marker": marker, "markersize": 5} if few else {"marker": ".", "markersize": 2, "linestyle": ""}
        lines += axes.plot(when, rows["value"], color=colour, linewidth=1.2, **style)  # type: ignore[arg-type]
        if few:
            axes.vlines(when, rows["low_s"], rows["high_s"], color=colour, alpha=0.4)
    # A wide interval is cut off, so that it doesn't flatten the rest.
    axes.set_ylim(0, 1.25 * max(rows["value"].max() for rows in series.values()))
    locator = matplotlib.dates.AutoDateLocator(zone, minticks=3, maxticks=8)
    axes.xaxis.set(major_locator=locator, major_formatter=matplotlib.dates.ConciseDateFormatter(locator, zone))
    low, high = axes.get_xlim()
    if max(map(len, series.values())) == 1 and high - low > 300:
        axes.set_xlim((low + high) / 2 - 0.5, (low + high) / 2 + 0.5)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: (units.seconds if timed else units.size)(value)))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="0.92")
    labels = [printable(name)[:_LONGEST_LABEL] for name in series]
    for text in figure.legend(lines, labels, loc="outside upper left", ncols=3, frameon=False).get_texts():
        text.set_parse_math(False)
    return figure
