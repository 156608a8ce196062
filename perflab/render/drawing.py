"""A plot inside a view. matplotlib is imported only by the formats that show it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from perflab.core.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_of(result: Result, plot: "Callable[[Result], Figure] | None" = None) -> Callable[[], bytes]:
    """For an `Image`. With no `plot`, it is the result's own."""

    def draw() -> bytes:
        from perflab.render.figures import figure_of, own_style, quiet_png

        with own_style():
            return quiet_png(plot(result) if plot else figure_of(result, alone=False))

    return draw
