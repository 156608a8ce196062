"""A figure inside a view."""

import warnings
from typing import Any

import ipywidgets as w
from matplotlib.figure import Figure

from perflab.render.figures import to_png
from perflab.render.html import view_as_html
from perflab.render.view import Image, View
from perflab.widgets.controls import styled


def picture(title: str, figure: Figure, note: str = "") -> Image:
    """It is drawn once, for the view and for its twin."""
    with warnings.catch_warnings():
        # The table beside the picture has the names whole.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        png = to_png(figure)
    return Image(title, lambda: png, note=note)


def pane() -> Any:
    """A place for a view. In a dark theme, its pictures are dark too."""
    return styled(w.HTML(), "chart")


def fill(widget: Any, view: View | None) -> None:
    widget.value = view_as_html(view) if view else ""
