"""A timeline's colours: each of the user's spans has that of its name, and every other event that of its category."""

import zlib
from collections.abc import Iterable

# From Okabe and Ito's palette. Other categories take the spare colours in turn.
_OF_CATEGORIES = {
    "data": "#CC79A7",
    "forward": "#009E73",
    "backward": "#D55E00",
    "optimizer": "#F0E442",
    "operator": "#56B4E9",
    "kernel": "#3C8CC8",
    "framework": "#BBBBBB",
    "step": "#999999",
}
_SPARE = ("#44AA99", "#AA7799", "#99AA44", "#8899DD", "#DD8877", "#77CCBB")
# All are light enough for black text, and none is an operator's blue or a step's grey.
_OF_SPANS = (
    "#E69F00",
    "#7FCB8E",
    "#C9A0E8",
    "#F4918A",
    "#E3D75A",
    "#4FC9C4",
    "#F2A9D2",
    "#B98B5E",
    "#A9B84A",
    "#FFCC99",
)


def category_colours(categories: Iterable[str]) -> dict[str, str]:
    spare = [each for each in categories if each not in _OF_CATEGORIES]
    return {each: _OF_CATEGORIES.get(each) or _SPARE[spare.index(each) % len(_SPARE)] for each in categories}


def span_colours(names: Iterable[str]) -> dict[str, str]:
    """A name keeps its colour from trace to trace, unless an earlier one has it."""
    colours: dict[str, str] = {}
    free: list[str] = []
    for name in names:
        free = free or list(_OF_SPANS)
        first = zlib.crc32(name.encode(errors="replace")) % len(_OF_SPANS)
        colours[name] = next(each for each in (*_OF_SPANS[first:], *_OF_SPANS) if each in free)
        free.remove(colours[name])
    return colours
