"""A still flame graph as a figure, for formats that have no HTML."""

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from perflab.core.paths import clipped
from perflab.render.figures import new_figure, own_style
from perflab.render.html import box_colour
from perflab.render.text import printable
from perflab.render.view import Flame

_CHARACTERS_ACROSS = 140
_ROW_INCHES = 0.2


@own_style()
def flame_figure(flame: Flame) -> Figure:
    depth = max((box.depth for box in flame.boxes), default=0) + 1
    figure = new_figure(depth, _ROW_INCHES)
    figure.set_figheight(0.1 + depth * _ROW_INCHES)
    axes = figure.subplots()
    axes.set(xlim=(0, 1), ylim=(depth, 0))
    axes.set_axis_off()
    for box in flame.boxes:
        red, green, blue, opacity = box_colour(box)
        fill = (red / 255, green / 255, blue / 255, opacity)
        axes.add_patch(Rectangle((box.start, box.depth), box.width, 1, facecolor=fill, edgecolor="white"))
        label, room = printable(f" {box.label} {box.time}"), int(box.width * _CHARACTERS_ACROSS)
        if room >= 5:
            label = clipped(label, room)
            style = {"size": 8, "family": "DejaVu Sans Mono", "va": "center", "parse_math": False}
            axes.text(box.start, box.depth + 0.55, label, **style).set_in_layout(False)  # type: ignore[arg-type]
    return figure
