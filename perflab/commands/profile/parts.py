"""The views of a profile that are asked for by name, as most are too large to come with every one."""

import base64
import re
from collections.abc import Callable
from dataclasses import replace

from perflab.commands.profile.snakeviz import snakeviz_page
from perflab.commands.profile.view import context_of, heated_sources, hot_spots, packages, profile_flame
from perflab.core.doubts import all_doubts
from perflab.core.errors import PerflabError
from perflab.core.result import Result, cut_short
from perflab.profiling import callgraph
from perflab.profiling.profile import Profile, label
from perflab.render.html import page
from perflab.render.view import Block, Image, Interactive, Listing, View

_MOST_ROWS = 100
_WHOLE_FLAME_BYTES = 3_000_000
_SNAKEVIZ_PIXELS = _GRAPH_PIXELS = 760
_HEADER_PIXELS = 50
_DASHES = "A dashed arrow passes through functions that are left out."
_LONGEST_PATH = 30


def part_view(result: Result, part: str) -> View:
    profile = Profile.of(result)
    if not profile.whole and part != "lines":
        raise PerflabError(f"The profile {result.name!r} has nothing in it to show. Try --mode calls.")
    context = " · ".join(filter(None, [cut_short(result), *context_of(result), f"id {result.id}"]))
    doubts = all_doubts(result)
    return View(f"{part}: {result.name}", context, " ".join(doubts), [], PARTS[part](result, profile), doubts)


def _lines(result: Result, profile: Profile) -> list[Block]:
    sources = heated_sources(profile)
    if not sources:
        raise PerflabError(f"The profile {result.name!r} has no lines of your own code. Try --mode lines.")
    return [*sources]


def _graph(result: Result, profile: Profile) -> list[Block]:
    steps = [label(row) for row in callgraph.Pruned(profile).hot_path]
    steps = steps if len(steps) <= _LONGEST_PATH else [*steps[: _LONGEST_PATH // 2], "…", *steps[-_LONGEST_PATH // 2 :]]
    path = f"The hot path is red: {' → '.join(steps)}."
    if not callgraph.has_graphviz():
        return [Listing(f"Call graph, as DOT. {callgraph.NO_GRAPHVIZ} {path}", callgraph.to_dot(result))]
    picture = callgraph.to_svg(result)
    still = Image("Call graph", lambda: picture, "image/svg+xml", f"{path} {_DASHES} `export graph.svg` saves it.")
    data = {"title": still.title, "note": f"The hot path is red. {_DASHES}", "svg": base64.b64encode(picture).decode()}
    points = re.search(rb'<svg[^>]* height="(\d+)pt"', picture)
    pixels = min(_GRAPH_PIXELS, int(points[1]) * 4 // 3 + _HEADER_PIXELS) if points else _GRAPH_PIXELS
    return [Interactive(lambda: page("zoom", data), pixels, still)]


def _snakeviz(result: Result, profile: Profile) -> list[Block]:
    viewer, flame = snakeviz_page(profile), profile_flame(profile).fallback
    note = f"snakeviz needs a trusted notebook, or `export NAME.snakeviz.html`. {getattr(flame, 'note', '')}"
    return [Interactive(lambda: viewer, _SNAKEVIZ_PIXELS, replace(flame, note=note))]  # type: ignore[arg-type]


PARTS: dict[str, Callable[[Result, Profile], list[Block]]] = {
    "table": lambda result, profile: [hot_spots(profile, _MOST_ROWS)],
    "packages": lambda result, profile: [packages(profile, _MOST_ROWS)],
    "lines": _lines,
    "flame": lambda result, profile: [profile_flame(profile, _WHOLE_FLAME_BYTES)],
    "graph": _graph,
    "snakeviz": _snakeviz,
}
