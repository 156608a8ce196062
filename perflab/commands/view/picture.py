"""The graph as a still picture, unfolded as far as fits."""

import math
from collections import Counter
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch, Rectangle
from matplotlib.path import Path

from perflab.commands.view.folding import WIDTH, Group, lay_out, links_between
from perflab.commands.view.graph_parts import Side, label_of, words_for
from perflab.core.paths import clipped
from perflab.render.figures import Picture, own_style, quiet_png
from perflab.render.text import printable

_HEIGHT, _STEP = 30, 44
_UNITS_AN_INCH, _MOST_INCHES = 100, 12
_COLOURS = {"removed": "#D55E00", "added": "#009E73", "float32": "#999999", "float16": "#56B4E9", "int4": "#CC79A7"}


@own_style()
def still_picture(sides: Sequence[tuple[Side, list[int | Group]]], measure: str) -> bytes:
    drawings = [lay_out(len(shown), tuple(links_between(shown, side.sources))) for side, shown in sides]
    widths = [
        max(x for _, x in [*each.points, *(p for r in each.routes.values() for p in r)]) + WIDTH // 2 + 10
        for each in drawings
    ]
    height = (max(rank for each in drawings for rank, _ in each.points) + 1) * _STEP + 20
    scale = min(1, _MOST_INCHES * _UNITS_AN_INCH / max(sum(widths), height)) / _UNITS_AN_INCH
    figure = Picture(figsize=(sum(widths) * scale, height * scale))
    for number, ((side, shown), (points, routes)) in enumerate(zip(sides, drawings, strict=True)):
        axes = figure.add_axes((sum(widths[:number]) / sum(widths), 0, widths[number] / sum(widths), 1))
        axes.set(xlim=(-5, widths[number] - 5), ylim=(height - 40, -40))
        axes.set_axis_off()
        size = 800 * scale
        axes.text(
            widths[number] / 2,
            -28,
            clipped(printable(side.title), 40),
            ha="center",
            size=size,
            weight="bold",
            parse_math=False,
        )
        for (start, end), between in routes.items():
            (top, left), (bottom, right) = sorted([points[start], points[end]])
            line = [
                (left, top * _STEP + _HEIGHT / 2),
                *((x, rank * _STEP) for rank, x in between),
                (right, bottom * _STEP - _HEIGHT / 2),
            ]
            arrow = "-|>" if points[start] < points[end] else "<|-"
            axes.add_patch(
                FancyArrowPatch(path=Path(line), arrowstyle=arrow, mutation_scale=6, color="0.55", linewidth=0.7)
            )
        for member, (rank, x) in zip(shown, points, strict=True):
            _box(axes, side, member, (x, rank * _STEP), measure, size)
    return quiet_png(figure)


def _box(axes: Axes, side: Side, member: int | Group, centre: tuple[int, int], measure: str, size: float) -> None:
    colour, strength, figure = "#999999", 0.08, side.figure(member, measure) if measure else math.nan
    if isinstance(figure, Counter):
        if figure:
            colour, strength = _COLOURS.get(figure.most_common(1)[0][0].split()[0], "#0072B2"), 0.35
    elif figure > 0:
        most = side.frame[measure].sum() if measure == "time_s" else min(1.0, side.frame[measure].max())
        colour, strength = "#EB5A1E", 0.7 * math.sqrt(min(1, figure / most))
    corner, is_group = (centre[0] - WIDTH / 2, centre[1] - _HEIGHT / 2), isinstance(member, Group)
    for face in ("white", (colour, strength)):
        axes.add_patch(
            Rectangle(
                corner, WIDTH, _HEIGHT, facecolor=face, edgecolor="0.4", linewidth=1.3 if is_group else 0.5, zorder=2
            )
        )
    below = words_for(side, member, measure) or (f"{len(member.rows):,} nodes" if isinstance(member, Group) else "")
    lines = "\n".join(clipped(printable(each), 24) for each in (label_of(side, member), below) if each)
    axes.text(*centre, lines, ha="center", va="center", size=size, linespacing=1.05, parse_math=False, zorder=3)
