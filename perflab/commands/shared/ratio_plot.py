"""Ratios with their intervals, a row each."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from perflab.commands.shared.ratios import TONES, verdict_cell
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.render.figures import BLUE, TONE_COLOURS, name_rows, new_figure, tidy
from perflab.render.view import Tone

_LOG_SCALE_BEYOND = 8
_MOST_ROWS = 40
# An interval from a few noisy workers can span powers of ten, and would squeeze all the rest into a line.
_WIDEST_SHOWN = 2
_MOST_DOTS = 400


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
    for position, row in enumerate(frame.to_dict("records")):
        verdict = verdict_cell(row, tones)
        colour = TONE_COLOURS[verdict.tone or "plain"]
        axes.plot([row["ratio_low"], row["ratio_high"]], [position, position], color=colour, linewidth=2.5)
        axes.plot(row["ratio"], position, "o", color=colour)
        axes.text(1.02, position, verdict.text, transform=axes.get_yaxis_transform(), va="center")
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


def race_plot(result: Result) -> Figure:
    frame = result.frame
    figure = new_figure(len(frame), 0.6)
    panels = figure.subplots(1, min(2, len(frame)), sharey=True, squeeze=False)[0]
    _distributions(panels[0], result)
    if len(frame) > 1:
        draw_ratios(panels[1], frame, result.meta["options"]["margin"])
    name_rows(panels[0], list(frame["variant"]))
    return figure


def _distributions(axes: Axes, result: Result) -> None:
    samples = result.tables["samples"]
    rng = np.random.default_rng(0)
    lows, highs = [], []
    for position, row in enumerate(result.frame.itertuples()):
        times = samples.loc[(samples["variant"] == row.variant) & ~samples["warmup"], "time_s"].to_numpy()
        if not row.samples:
            continue
        dots = rng.permutation(times)[:_MOST_DOTS]
        heights = position + rng.uniform(-0.25, 0.25, len(dots))
        axes.scatter(dots, heights, s=8, color=BLUE, alpha=0.35 if len(dots) > 30 else 0.8, linewidths=0)
        axes.vlines(row.median_s, position - 0.36, position + 0.36, color="black", linewidth=1.5)
        lows.append(times.min())
        highs.append(row.p99_s)
    if lows and min(lows) > 0:
        low, high = min(lows), max(highs)
        scale_x(axes, low, high, _time_tick)
    axes.set_xlabel("time a call, up to p99; the bar is the median")
    tidy(axes)


def _time_tick(value: float) -> str:
    scale, unit = units.time_unit(value * 1.0001)
    return f"{value / scale:g} {unit}" if value else "0"
