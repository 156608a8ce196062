"""A view as HTML.

An untrusted notebook loses scripts, frames, style sheets and SVG, so the template uses inline styles alone.
An interactive piece starts hidden, and takes its fallback's place only if its frame and one style rule survive.
Text takes the page's colour and fills are translucent, which suits light and dark themes alike.
"""

import base64
import functools
import itertools
import zlib
from importlib import resources

import jinja2
from markupsafe import Markup

from perflab.core.findings import is_warning
from perflab.render.view import OPEN_FINDINGS, Box, Flame, Image, View, more_findings, split_code

# Red, green, blue and opacity. Being translucent, a fill suits light and dark pages alike.
Fill = tuple[int, int, int, float]
TONE_FILLS: dict[str | None, Fill] = {
    "good": (0, 158, 115, 0.35),
    "bad": (213, 94, 0, 0.38),
    "doubt": (230, 180, 0, 0.35),
    "plain": (128, 128, 128, 0.2),
}


def view_as_html(view: View) -> str:
    return templates().get_template("result.html").render(view=view)


@functools.cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("perflab.render"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.tests |= {"a": lambda block, kind: type(block).__name__ == kind, "warning": is_warning}
    environment.filters |= {"layers": _layers, "address": _address, "prose": _prose, "headline": _headline}
    environment.filters["more_findings"] = more_findings
    environment.globals["open_findings"] = OPEN_FINDINGS
    environment.filters |= {"colour": lambda box: _css(box_colour(box)), "fill": lambda tone: _css(TONE_FILLS[tone])}
    return environment


def _address(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64.b64encode(image.draw()).decode()}"


def _layers(flame: Flame) -> list[list[tuple[float, Box]]]:
    """The boxes of each depth from left to right, each with the gap before it."""
    layers = []
    ordered = sorted(flame.boxes, key=lambda box: (box.depth, box.start))
    for _, group in itertools.groupby(ordered, lambda box: box.depth):
        boxes = list(group)
        ends = [0.0, *(box.start + box.width for box in boxes)]
        layers.append([(max(0.0, box.start - end), box) for box, end in zip(boxes, ends, strict=False)])
    return layers


def box_colour(box: Box) -> Fill:
    if box.change is None:
        # The opacity tells neighbours apart, and is the same for a function wherever it appears.
        opacity = 0.3 + zlib.crc32(box.label.encode(errors="replace")) % 5 * 0.05
        red, green, blue = (235, 140, 30) if box.own_code else (0, 158, 115) if box.model else (60, 140, 220)
        return red, green, blue, opacity
    if abs(box.change) < 0.1:
        return (128, 128, 128, 0.25)
    opacity = 0.2 + 0.5 * abs(box.change)
    return (213, 60, 40, opacity) if box.change > 0 else (60, 140, 220, opacity)


def _css(fill: Fill) -> str:
    return "rgba({},{},{},{:.2f})".format(*fill)


def _prose(text: str) -> Markup:
    """What stands between backticks is set as code."""
    parts = split_code(text)
    code = Markup('<code style="font-size:0.95em;padding:0;background:none;color:inherit">{}</code>')
    return Markup().join(code.format(part) if place % 2 else part for place, part in enumerate(parts))


def _headline(view: View) -> Markup:
    mark = Markup('<span class="perflab-doubt" style="background-color:rgba(230,180,0,0.25)">{}</span>')
    parts = map(_prose, view.lead_parts)
    return Markup().join(mark.format(part) if place % 2 else part for place, part in enumerate(parts))


def page(name: str, data: object) -> str:
    """`templates/NAME.html` as the body, with `NAME.css` and `NAME.js`. The script finds `data` in `DATA`.

    The page's colours are `Canvas` and `CanvasText`, which follow the notebook's theme.
    """
    parts = {part: _asset(f"{name}.{part}") for part in ("html", "css", "js")}
    return templates().get_template("page.html").render(data=data, **parts)


@functools.cache
def _asset(name: str) -> str:
    return (resources.files("perflab.render") / "templates" / name).read_text("utf-8")
