"""The front of speed against error."""

from matplotlib.figure import Figure

from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.render.figures import COLOURS, MARKERS, new_figure, tidy


def front_plot(result: Result) -> Figure:
    tried, front, limit = result.tables["search"], result.tables["front"], result.meta["options"]["tolerance"]
    if front.empty:
        raise PerflabError("The plot is of speed against error, and no candidate was measured.")
    figure = new_figure(7, 0.32)
    axes, timed = figure.subplots(), tried[tried["ratio"].notna() & (tried["error"] < float("inf"))]
    axes.step(front["error"], 1 / front["ratio"], where="pre", color="0.6", linewidth=1, label="the front", zorder=1)
    for place, (precision, rows) in enumerate(timed.groupby("precision", sort=False)):
        colour, marker = COLOURS[place % len(COLOURS)], MARKERS[place % len(MARKERS)]
        axes.scatter(
            rows["error"], 1 / rows["ratio"], color=colour, marker=marker, s=30, label=precision, clip_on=False
        )
    if len(chosen := timed[timed["chosen"]]):
        title = "written" if result.meta["output"] else "the nearest"
        axes.scatter(
            chosen["error"], 1 / chosen["ratio"], facecolor="none", edgecolor="black", s=220, label=title, clip_on=False
        )
    axes.axvline(limit, color="0.4", linestyle="--", linewidth=0.9, label="the limit")
    axes.axhline(1, color="0.4", linewidth=0.8)
    # One hopeless candidate must not squeeze the rest into a corner.
    if limit and timed["error"].max() > 8 * limit:
        axes.set_xscale("symlog", linthresh=limit)
    axes.set_xlabel(result.meta["metric"], parse_math=False)
    axes.set(xlim=(0, None), ylim=(0, max(1.2, 1.12 / timed["ratio"].min())), ylabel="times as fast as the default")
    figure.legend(loc="outside right upper", frameon=False, fontsize=9)
    tidy(axes)
    axes.grid(axis="y", color="0.92")
    return figure
