"""A view as static HTML.

An untrusted notebook loses scripts, style sheets and SVG, so the template uses inline styles alone.
Text takes the page's colour and fills are translucent, which suits light and dark themes alike.
"""

import functools
import itertools
import zlib

import jinja2

from perflab.core.result import Result
from perflab.render.view import Box, Flame, Listing, Table
from perflab.render.views import view_of


def to_html(result: Result) -> str:
    return templates().get_template("result.html").render(view=view_of(result))


@functools.cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("perflab.render"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests |= {"table": lambda block: isinstance(block, Table)}
    environment.tests |= {"listing": lambda block: isinstance(block, Listing)}
    environment.filters |= {"layers": _layers, "shade": _shade}
    return environment


def _layers(flame: Flame) -> list[list[tuple[float, Box]]]:
    """The boxes of each depth from left to right, each with the gap before it."""
    layers = []
    ordered = sorted(flame.boxes, key=lambda box: (box.depth, box.start))
    for _, group in itertools.groupby(ordered, lambda box: box.depth):
        boxes = list(group)
        ends = [0.0, *(box.start + box.width for box in boxes)]
        layers.append([(max(0.0, box.start - end), box) for box, end in zip(boxes, ends, strict=False)])
    return layers


def _shade(box: Box) -> float:
    """An opacity that tells neighbours apart, and is the same for a function wherever it appears."""
    return 0.3 + zlib.crc32(box.label.encode(errors="replace")) % 5 * 0.05
