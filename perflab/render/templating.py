"""The templates, which escape by default, and the filters that they use."""

import base64
import functools
import itertools
import zlib

import jinja2

from perflab.render.view import Box, Flame, Image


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
    environment.tests |= {"a": lambda block, kind: type(block).__name__ == kind}
    environment.filters |= {"layers": _layers, "colour": _colour, "address": _address}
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


def _colour(box: Box) -> str:
    if box.change is None:
        # The opacity tells neighbours apart, and is the same for a function wherever it appears.
        opacity = 0.3 + zlib.crc32(box.label.encode(errors="replace")) % 5 * 0.05
        return f"rgba({'235,140,30' if box.own_code else '60,140,220'},{opacity:.2f})"
    if abs(box.change) < 0.1:
        return "rgba(128,128,128,0.25)"
    return f"rgba({'213,60,40' if box.change > 0 else '60,140,220'},{0.2 + 0.5 * abs(box.change):.2f})"
