"""Ratios with their intervals, a row each."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from perflab.core.errors import PerflabError
from perflab.render.figures import TONE_COLOURS, name_rows, new_figure, tidy
from perflab.render.ratios import TONES
from perflab.render.view import Tone

_LOG_SCALE_BEYOND = 8
_MOST_ROWS = 40
# An interval from a few noisy workers can span powers of ten, and would squeeze all the rest into a line.
_WIDEST_SHOWN = 2


def ratio_figure(
    frame: pd.DataFrame, names: list[str], margin: float, label: str, tones: dict[str, Tone] = TONES
) -> Figure:
    if frame["ratio"].isna().all():
        raise PerflabError("There is no ratio to plot.")
    figure = new_figure(min(len(frame), _MOST_ROWS), 0.36)
    axes = figure.subplots()
    draw_ratios(axes, frame[:_MOST_ROWS], margin, label, tones)
    name_rows(axes, names[:_MOST_ROWS], lines=1)
    return figure


def draw_ratios(
    axes: Axes, frame: pd.DataFrame, margin: float, label: str = "ratio", tones: dict[str, Tone] = TONES
) -> None:
    axes.axvspan(1 - margin, 1 + margin, color="0.88")
    axes.axvline(1, color="0.5", linewidth=0.8)
    for position, row in enumerate(frame.itertuples()):
        colour = TONE_COLOURS[tones.get(row.verdict, "plain")]
        axes.plot([row.ratio_low, row.ratio_high], [position, position], color=colour, linewidth=2.5)
        axes.plot(row.ratio, position, "o", color=colour)
        axes.text(1.02, position, row.verdict, transform=axes.get_yaxis_transform(), va="center")
    lows = frame["ratio_low"].clip(lower=frame["ratio"] / _WIDEST_SHOWN)
    highs = frame["ratio_high"].clip(upper=frame["ratio"] * _WIDEST_SHOWN)
    ends = np.concatenate([frame["ratio"], lows, highs, [1 - margin, 1 + margin]])
    ends = ends[np.isfinite(ends) & (ends > 0)]
    scale_x(axes, ends.min(), ends.max(), lambda value: f"{value:g}")
    axes.set_xlabel(f"{label}, 95% interval; the band is the margin")
    tidy(axes)


def scale_x(axes: Axes, low: float, high: float, show: Callable[[float], str]) -> None:
    if high > low * _LOG_SCALE_BEYOND:
        axes.set_xscale("log")
        axes.set_xlim(low / 1.4, high * 1.4)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if high < low * 200 else (1,), numticks=7))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        pad = max(high - low, high * 1e-3) * 0.08
        axes.set_xlim(max(0, low - pad), high + pad)
        axes.locator_params(axis="x", nbins=5)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: show(value)))
