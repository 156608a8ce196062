"""Results and figures inside a view."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from perflab.render.figures import quiet_png
from perflab.render.html import view_as_html
from perflab.render.view import Cell, Image, View
from perflab.widgets.controls import markup

# The axis runs from 1/reach to reach. It has few sizes, so that it holds still while a race goes on.
_REACHES = (1.1, 1.25, 1.5, 2, 4, 10, 100)
_FILLS = {"good": "rgba(0,158,115,0.6)", "bad": "rgba(213,94,0,0.6)", "doubt": "rgba(230,180,0,0.55)"}
_NO_VERDICT = "rgba(60,140,220,0.5)"


class Ratio(NamedTuple):
    """A row of a ratio chart. `text` and `detail` stand beside it. What is not known is NaN."""

    name: str
    value: float
    low: float
    high: float
    text: str
    detail: str
    verdict: Cell


def picture(title: str, figure: Figure, note: str = "") -> Image:
    """It is drawn once, for the view and for its twin."""
    png = quiet_png(figure)
    return Image(title, lambda: png, note=note)


def ratio_chart(rows: Sequence[Ratio], margin: float, caption: str) -> str:
    """As HTML, which is cheap enough to draw while the machine is being measured."""
    known = [row for row in rows if 0 < row.value < math.inf]
    # A wide interval runs off the edge, rather than squeeze the bars.
    ends = [max(row.value, 1 / row.value) * min(row.high / row.value if row.high > 0 else 1, 1.15) for row in known]
    reach = next((each for each in _REACHES if each >= max([1 + margin, *ends])), _REACHES[-1])

    def place(ratio: float) -> float:
        return 50 + 50 * math.log(min(max(ratio, 1 / reach), reach), reach)

    def span(one: float, other: float) -> tuple[float, float]:
        return min(place(one), place(other)), abs(place(one) - place(other))

    bars = [
        {
            "name": row.name,
            "ratio": row.text,
            "detail": row.detail,
            "verdict": row.verdict,
            "fill": _FILLS.get(row.verdict.tone or "", _NO_VERDICT),
            "place": place(row.value) if row in known else None,
            "span": row in known and row.value != 1 and span(1, row.value),
            "whisker": row in known and row.low < row.high < math.inf and span(row.low, row.high),
        }
        for row in rows
    ]
    return markup(
        "ratio_chart", {"bars": bars, "band": span(1 - margin, 1 + margin), "reach": reach, "caption": caption}
    )


def fill(widget: Any, view: View | None) -> None:
    widget.value = view_as_html(view) if view else ""
