"""A conversion's waterfall: a row a stage, with a bar wherever the time was that stage's own."""

from matplotlib.figure import Figure

from perflab.core import units
from perflab.core.result import Result
from perflab.render.figures import BLUE, TONE_COLOURS, name_rows, new_figure, own_style, tidy

_NOT_CONVERSION = ("import", "other")


@own_style()
def waterfall(result: Result) -> Figure:
    frame, events = result.frame, result.tables["events"]
    figure = new_figure(len(frame), 0.28)
    axes = figure.subplots()
    scale, unit = units.time_unit(result.meta["wall_s"])
    for position, row in enumerate(frame.itertuples()):
        own = events.loc[events["stage"] == row.stage, ["start_s", "duration_s"]].to_numpy() / scale
        colour = TONE_COLOURS["plain"] if row.stage in _NOT_CONVERSION else BLUE
        colour = TONE_COLOURS["bad"] if row.stage == result.meta["failed_stage"] else colour
        axes.broken_barh(own.tolist(), (position - 0.35, 0.7), facecolor=colour, linewidth=0)
        axes.text(1.01, position, units.seconds(row.seconds, 2), transform=axes.get_yaxis_transform(), va="center")
    axes.set_xlim(0, result.meta["wall_s"] / scale or 1)
    axes.set_xlabel(f"time since the start ({unit})")
    name_rows(axes, list(frame["stage"]), lines=1)
    tidy(axes)
    return figure
