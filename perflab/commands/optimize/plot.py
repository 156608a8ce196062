"""Figures for graph passes: the memory plan, operator counts, and a change before and after."""

from collections import defaultdict

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from perflab.core import units
from perflab.core.errors import PerflabError, suggest
from perflab.core.result import Result
from perflab.render.figures import BLUE, TONE_COLOURS, name_rows, new_figure, tidy
from perflab.render.text import printable

_MOST_OPERATORS = 14
_FILLS = {"before": "#F6CDB0", "after": "#B5E3D3"}


def graph_parts(result: Result) -> list[str]:
    """What can be drawn for this result."""
    pictured = result.tables["pictures"]["pass"] if "pictures" in result.tables else []
    counted = ["operators"] if "before" in result.tables.get("operators", ()) else []
    return [*(["memory"] if "memory" in result.tables else []), *counted, *dict.fromkeys(pictured)]


def report_parts(result: Result) -> list[str]:
    return graph_parts(result)[:3]


def graph_plot(result: Result, part: str | None = None) -> Figure:
    parts = graph_parts(result)
    part = part or parts[0]
    if part not in parts:
        hint = suggest(str(part), parts) if parts else "Call plot() with no argument."
        raise PerflabError(f"This result has no picture of {part!r}. {hint}")
    if part == "memory":
        return _memory(result.tables["memory"])
    if part == "operators":
        return _operators(result.tables["operators"][:_MOST_OPERATORS])
    pictures = result.tables["pictures"]
    return _change(part, pictures[pictures["pass"] == part])


def _memory(memory: pd.DataFrame) -> Figure:
    figure = new_figure(1, 2.4)
    axes = figure.subplots()
    edges = range(len(memory) + 1)
    for column, title, colour in (
        ("unshared_bytes", "every view copies", TONE_COLOURS["bad"]),
        ("live_bytes", "views in place", BLUE),
    ):
        peak = units.size(max(memory[column], default=0))
        axes.stairs(memory[column], edges, fill=True, color=colour, label=f"{title}: peak {peak}")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: units.size(value)))
    axes.set(xlabel="step", ylabel="live activations", xlim=(0, max(1, len(memory))))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure


def _operators(counts: pd.DataFrame) -> Figure:
    figure = new_figure(len(counts), 0.36)
    axes = figure.subplots()
    for column, shift, colour in (("before", -0.2, TONE_COLOURS["plain"]), ("after", 0.2, BLUE)):
        axes.barh([row + shift for row in range(len(counts))], counts[column], 0.38, color=colour, label=column)
    axes.set_xlabel("nodes")
    axes.legend(frameon=False)
    name_rows(axes, list(counts["op"]), lines=1)
    tidy(axes)
    return figure


def _change(name: str, boxes: pd.DataFrame) -> Figure:
    sides = {side: boxes[boxes["side"] == side] for side in _FILLS}
    places = {side: _lay_out(table) for side, table in sides.items()}
    depth = max(row for found in places.values() for _, row in found.values()) + 1
    figure = new_figure(depth, 0.52)
    figure.suptitle(f"One of the changes by {printable(name)}", parse_math=False, fontsize=11)
    for axes, side in zip(figure.subplots(1, 2), sides, strict=True):
        axes.set(title=side, xlim=(0, 1), ylim=(depth - 0.5, -0.5))
        axes.set_axis_off()
        _draw(axes, sides[side], places[side], _FILLS[side])
    return figure


def _lay_out(boxes: pd.DataFrame) -> dict[int, tuple[float, int]]:
    """Each box goes one row below the lowest that it reads, and a tensor just above its first reader."""
    reads = {row.box: list(map(int, row.reads.split())) for row in boxes.itertuples()}
    rows: dict[int, int] = {}
    for box, sources in reads.items():
        rows[box] = max((rows[source] + 1 for source in sources), default=0)
    for box in (box for box, sources in reads.items() if not sources):
        rows[box] = min((rows[reader] - 1 for reader, sources in reads.items() if box in sources), default=0)
    layers = defaultdict(list)
    for box, row in rows.items():
        layers[row].append(box)
    # Rows are staggered a little, so that an edge that skips one doesn't run behind its box.
    skips = any(rows[box] - rows[source] > 1 for box, sources in reads.items() for source in sources)
    return {
        box: ((index + 0.5) / len(layer) + (0.06 * (row % 3 - 1) if skips else 0), row)
        for row, layer in layers.items()
        for index, box in enumerate(layer)
    }


def _draw(axes: Axes, boxes: pd.DataFrame, places: dict[int, tuple[float, int]], fill: str) -> None:
    if boxes.empty:
        axes.text(0.5, 0, "nothing", ha="center", va="center", color="0.4", style="italic")
    for row in boxes.itertuples():
        x, y = places[row.box]
        room = max(10, 50 // sum(other == y for _, other in places.values()))
        label = printable(row.label)
        if len(label) > room:
            label = "…" + label[-room + 1 :] if row.state == "tensor" else label.replace(" ", "\n", 1)
        face, edge = {"changed": (fill, "0.3"), "kept": ("0.93", "0.3"), "tensor": ("white", "white")}[row.state]
        style = {"boxstyle": "round,pad=0.25", "facecolor": face, "edgecolor": edge, "linewidth": 0.7}
        axes.text(x, y, label, ha="center", va="center", fontsize=8.5, bbox=style, parse_math=False, zorder=3)
        for source in map(int, row.reads.split()):
            arrow = {"arrowstyle": "-|>", "color": "0.45", "linewidth": 0.8, "shrinkA": 0, "shrinkB": 0}
            start = places[source][0], places[source][1] + 0.2
            axes.annotate("", (x, y - 0.22), start, arrowprops=arrow, zorder=1)
