"""Results and figures inside a view."""

import warnings
from typing import Any

from matplotlib.figure import Figure

from perflab.render.figures import to_png
from perflab.render.html import view_as_html
from perflab.render.view import Image, View


def picture(title: str, figure: Figure, note: str = "") -> Image:
    """It is drawn once, for the view and for its twin."""
    with warnings.catch_warnings():
        # The table beside the picture has the names whole.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        png = to_png(figure)
    return Image(title, lambda: png, note=note)


def fill(widget: Any, view: View | None) -> None:
    widget.value = view_as_html(view) if view else ""
