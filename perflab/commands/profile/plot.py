"""The functions with the most self time or memory, or with the largest changes, as bars."""

from matplotlib.figure import Figure

from perflab.commands.profile.view import HOT_SPOTS, unit_of
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.profiling.profile import label
from perflab.render.figures import BLUE, TONE_COLOURS, bar_figure


def profile_plot(result: Result) -> Figure:
    top = result.frame[:HOT_SPOTS]
    names = [label(row) for row in top.itertuples()]
    if "self_bytes" in top:
        return bar_figure(names, list(top["self_bytes"]), "own memory at the peak", "bytes")
    return bar_figure(names, list(top["self_s"]), "self time")


def profile_diff_plot(result: Result) -> Figure:
    top, unit = result.frame[:HOT_SPOTS], unit_of(result)
    changes = list(top[f"change_{unit}"])
    title = f"change in own {'time' if unit == 's' else 'memory'}"
    figure = bar_figure([label(row) for row in top.itertuples()], changes, title, unit)
    for bar, change in zip(figure.axes[0].patches, changes, strict=True):
        bar.set_facecolor(TONE_COLOURS["bad"] if change > 0 else BLUE)
    return figure


def no_parts(result: Result, part: str) -> Figure:
    raise PerflabError("A profile has one plot. `view` has its flame graph, its call graph and snakeviz.")
