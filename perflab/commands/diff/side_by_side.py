"""Two results that give no gain: each one's figures, with nothing worked out between them."""

from typing import TYPE_CHECKING

import pandas as pd

from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.render.frame_tables import frame_table
from perflab.render.view import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROWS, _MOST_BARS = 20, 10
# What a profile's functions have beyond their name, place and figures.
_LEFT_OUT = ("line", "source", "qualified", "package", "verdict")


def side_by_side_table(frame: pd.DataFrame) -> Table:
    names = [name for name in map(str, frame) if "change" not in name.split("_") and name not in _LEFT_OUT]
    titles = {name: name.removesuffix("_s").removesuffix("_bytes").replace("_", " ") for name in names}
    return frame_table(frame, titles, _MOST_ROWS)


def side_by_side_plot(result: Result, names: list[str]) -> "Figure":
    """`names` are those of the rows."""
    from perflab.render.figures import COLOURS, name_rows, new_figure, tidy

    frame = result.frame[:_MOST_BARS]
    if (unit := next((each for each in ("s", "bytes") if f"before_{each}" in frame), None)) is None:
        raise PerflabError("There is no plot for a 'diff' result.")
    sides = {when: frame[f"{when}_{unit}"].fillna(0) for when in ("before", "after")}
    scale, title = units.time_unit(max(each.max() for each in sides.values())) if unit == "s" else (1e6, "MB")
    figure = new_figure(len(frame), 0.46)
    axes = figure.subplots()
    for (when, values), offset, colour in zip(sides.items(), (-0.2, 0.2), COLOURS[::6], strict=True):
        axes.barh([row + offset for row in range(len(frame))], values / scale, 0.4, color=colour, label=when)
    axes.legend(frameon=False)
    axes.set_xlabel(f"{title}; the two are not comparable")
    name_rows(axes, names[:_MOST_BARS], lines=1)
    tidy(axes)
    return figure
