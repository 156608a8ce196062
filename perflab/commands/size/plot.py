"""The largest rows of a size result, or the largest changes, as bars."""

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from perflab.commands.size.pictures import graph_picture, shortened
from perflab.commands.size.view import MOST_ROWS, leading
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.render.figures import BLUE, TONE_COLOURS, name_rows, new_figure, tidy


def size_plot(result: Result, part: str | None = None) -> Figure:
    if part == "graph":
        return graph_picture(result)
    if part is not None:
        raise PerflabError(f"A size result has no picture of {part!r:.60}. Call plot() or plot('graph').")
    top = leading(result).frame[:MOST_ROWS]
    figure = new_figure(len(top), 0.32)
    axes = figure.subplots()
    if "change_bytes" in top:
        colours = [TONE_COLOURS["bad"] if change > 0 else BLUE for change in top["change_bytes"]]
        axes.barh(range(len(top)), top["change_bytes"], color=colours)
        axes.set_xlabel("change in the file")
    else:
        axes.barh(range(len(top)), top["file_bytes"], color=BLUE)
        axes.set_xlabel("in the file")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: units.size(value)))
    name_rows(axes, [shortened(label, 60) for label in top["label"]], lines=1)
    tidy(axes)
    return figure
