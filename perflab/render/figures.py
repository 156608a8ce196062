"""What all figures share. They are made without pyplot, so the user's backend and settings stay as they are."""

import io
import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from perflab.render.text import printable

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE = "#0072B2"
TONE_COLOURS = {"good": "#009E73", "bad": "#D55E00", "doubt": "#E69F00", "plain": "#777777"}


class Picture(Figure):
    """A figure that shows in a notebook even where pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        return to_png(self)


def to_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100, metadata={"Software": None})
    return buffer.getvalue()


def new_figure(rows: int, row_inches: float) -> Figure:
    return Picture(figsize=(9.6, 1 + row_inches * max(rows, 1)), layout="constrained")


def name_rows(axes: Axes, names: list[str], lines: int = 2) -> None:
    width = 60 // lines
    labels = [name if len(name) <= 60 else name[:59] + "…" for name in map(printable, names)]
    axes.set_yticks(range(len(names)), [textwrap.fill(name, width) for name in labels], parse_math=False)
    axes.set_ylim(max(len(names), 1) - 0.5, -0.5)


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", color="0.92")
    axes.set_axisbelow(True)
