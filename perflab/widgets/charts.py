"""Results and figures inside a view."""

from typing import Any

from matplotlib.figure import Figure

from perflab.render.figures import quiet_png
from perflab.render.html import view_as_html
from perflab.render.view import Image, View


def picture(title: str, figure: Figure, note: str = "") -> Image:
    """It is drawn once, for the view and for its twin."""
    png = quiet_png(figure)
    return Image(title, lambda: png, note=note)


def fill(widget: Any, view: View | None) -> None:
    widget.value = view_as_html(view) if view else ""
