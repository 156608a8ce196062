"""The figure for each kind of result."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.profiling.profile import label
from perflab.render.ablate_view import ablate_plot
from perflab.render.convert_plot import waterfall
from perflab.render.diff_view import times_diff_plot
from perflab.render.figures import BLUE, TONE_COLOURS, name_rows, new_figure, own_style, tidy
from perflab.render.graph_plots import graph_parts, graph_plot
from perflab.render.ops_plot import ops_plot
from perflab.render.profile_diff_view import unit_of
from perflab.render.profile_view import HOT_SPOTS
from perflab.render.ratio_plot import draw_ratios, scale_x
from perflab.render.size_plot import size_plot
from perflab.render.sweep_plot import sweep_plot
from perflab.render.timeline_picture import timeline_plot
from perflab.render.tune_view import tune_plot
from perflab.render.view import topic
from perflab.timing.tables import RACES

_MOST_DOTS = 400


@own_style()
def plot(result: Result, part: str | None = None) -> Figure:
    if part is not None and result.kind == "profile":
        raise PerflabError("A profile has one plot. `view` has its flame graph, its call graph and snakeviz.")
    if result.kind == "sweep":
        return sweep_plot(result, part)
    if topic(result) in ("size", "diff of size"):
        return size_plot(result, part)
    if part is not None or result.kind == "optimize":
        return graph_plot(result, part or graph_parts(result)[0])
    draw = _PLOTS.get(topic(result))
    if draw is None:
        raise PerflabError(f"There is no plot for a {result.kind!r} result.")
    return draw(result)


def _race(result: Result) -> Figure:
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


def _profile(result: Result) -> Figure:
    top = result.frame[:HOT_SPOTS]
    names = [label(row) for row in top.itertuples()]
    if "self_bytes" in top:
        return _bars(names, list(top["self_bytes"]), "own memory at the peak", "bytes")
    return _bars(names, list(top["self_s"]), "self time")


def _profile_diff(result: Result) -> Figure:
    top, unit = result.frame[:HOT_SPOTS], unit_of(result)
    changes = list(top[f"change_{unit}"])
    title = f"change in own {'time' if unit == 's' else 'memory'}"
    figure = _bars([label(row) for row in top.itertuples()], changes, title, unit)
    for bar, change in zip(figure.axes[0].patches, changes, strict=True):
        bar.set_facecolor(TONE_COLOURS["bad"] if change > 0 else BLUE)
    return figure


def _passes(result: Result) -> Figure:
    top = result.frame.dropna(subset="seconds").nlargest(HOT_SPOTS, "seconds")
    return _bars(list(top["pass"]), list(top["seconds"]), "time in the pass")


def _bars(names: list[str], values: list[float], title: str, unit: str = "s") -> Figure:
    figure = new_figure(len(names), 0.32)
    axes = figure.subplots()
    scale, unit = units.time_unit(max(map(abs, values), default=1)) if unit == "s" else (1e6, "MB")
    axes.barh(range(len(names)), [value / scale for value in values], color=BLUE)
    axes.set_xlabel(f"{title} ({unit})")
    name_rows(axes, names, lines=1)
    tidy(axes)
    return figure


_PLOTS = {
    "time": _race,
    "compare": _race,
    "run": _race,
    "profile": _profile,
    "diff of profile": _profile_diff,
    "passes": _passes,
    "ablate": ablate_plot,
    "tune": tune_plot,
    "check": times_diff_plot,
    **{f"diff of {kind}": times_diff_plot for kind in RACES},
    "convert": waterfall,
    "trace": timeline_plot,
    "ops": ops_plot,
    "diff of ops": ops_plot,
}
