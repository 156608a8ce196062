"""A size result as a treemap to drill into, and its graph as tables and as a picture that needs no Graphviz."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import pandas as pd

from perflab.binary.links import ARROW
from perflab.binary.rollup import REST
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.render.frame_tables import frame_table
from perflab.render.html import page
from perflab.render.view import Block, Box, Column, Flame, Image, Interactive, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_HEIGHT = 480
_LONGEST_LABEL = 160
_NARROWEST_BAR, _DEEPEST_BAR = 0.01, 3
_MOST_ROWS, _MOST_DRAWN = 10, 24
_TARGETS = {"target": "target", "type": "type", "file_bytes": "its file", "only_bytes": "with what only it needs"}
_LINKS = {"link": "link", "drops_bytes": "weight", "drops": "targets", "dropped": "which"}


def treemap_block(result: Result) -> Interactive:
    """For a result of `size`. Its `page()` is a whole HTML page, which needs nothing else."""
    nodes = result.tables["tree"]
    bars = list(_bars(_children(nodes), -1, 0, 0.0, result.meta["file_bytes"] or 1))
    still = Flame("Where the bytes are", bars, legend="Each bar is split up below it, and width is bytes in the file.")
    return Interactive(lambda: page("treemap", _data(result)), _HEIGHT, still)


def shortened(text: str, width: int) -> str:
    """Cut in the middle: a path is told by its end, and a C++ name by both."""
    return text if len(text) <= width else f"{text[: width * 2 // 3]}…{text[width * 2 // 3 - width + 1 :]}"


def _data(result: Result) -> dict[str, Any]:
    nodes = result.tables["tree"]
    amounts = nodes[[name for name in ("file_bytes", "vm_bytes", "base_file_bytes", "base_vm_bytes") if name in nodes]]
    labels = [shortened(label, _LONGEST_LABEL) for label in nodes["label"]]
    rows = zip(nodes["parent"].tolist(), labels, amounts.to_numpy().tolist(), strict=True)
    return {"title": result.name, "nodes": [[parent, label, *sizes] for parent, label, sizes in rows]}


def _children(nodes: pd.DataFrame) -> dict[int, list[Any]]:
    children: dict[int, list[Any]] = {}
    for node in nodes.sort_values("file_bytes", ascending=False, kind="stable").itertuples():
        children.setdefault(node.parent, []).append(node)
    return children


def _bars(children: dict[int, list[Any]], parent: int, depth: int, start: float, total: int) -> Iterator[Box]:
    for node in children.get(parent, ()) if depth < _DEEPEST_BAR else ():
        width = node.file_bytes / total
        if width >= _NARROWEST_BAR and (node.label != REST or not depth):
            yield Box(depth, start, width, shortened(node.label, 80), "", units.size(node.file_bytes), own_code=False)
            yield from _bars(children, node.Index, depth + 1, start, total)
        start += width


def graph_blocks(result: Result) -> tuple[list[Block], list[Block]]:
    """The blocks that answer what was asked of the graph, and those that are folded away."""
    tables, options = result.tables, result.meta["options"]
    if "links" not in tables or (tables["links"].empty and not options["why"]):
        return [], []
    asked: list[Block] = []
    if "paths" in tables and len(paths := tables["paths"]["path"]) > 1:
        more = f"{len(paths) - _MOST_ROWS} more are in tables['paths']." * (len(paths) > _MOST_ROWS)
        column = Column.of("path", list(paths[:_MOST_ROWS]), numeric=False, code=True)
        asked.append(Table([column], f"Paths to {options['why']}", more, folded=False))
    if len(tables.get("dropped", ())):
        asked.append(replace(frame_table(tables["dropped"], _TARGETS, _MOST_ROWS, "What drops out"), folded=False))
    built = options["graph"] or result.meta["input"] == "CMake build"
    if built or options["why"] or options["cut"]:
        count = len(tables["targets"])
        note = f"{_MOST_DRAWN} of {count:,} are drawn: the heaviest, and those asked about." * (count > _MOST_DRAWN)
        asked.append(Image("Who pulls in what", lambda: _png(result), note=note))
    targets = tables["targets"].sort_values("only_bytes", ascending=False, kind="stable")
    targets = targets.assign(only_bytes=targets["only_bytes"].where(targets["only_bytes"] > 0))
    links = tables["links"][tables["links"]["drops"] > 0]
    links = links.assign(link=[ARROW.join(ends) for ends in zip(links["source"], links["target"], strict=True)])
    title = "Targets" if built else "Needed libraries"
    folded: list[Block] = [frame_table(targets, _TARGETS | {"via": "pulled in by"}, _MOST_ROWS, title)]
    return asked, folded + [frame_table(links, _LINKS, _MOST_ROWS, "What cutting a link would drop")] * bool(len(links))


def graph_picture(result: Result) -> "Figure":
    """From left to right. The paths of `why` are blue, and what `cut` drops has a dashed red border."""
    from perflab.render.figures import BLUE, TONE_COLOURS, new_figure
    from perflab.render.text import printable

    tables = result.tables
    if "targets" not in tables:
        raise PerflabError("This result has no graph. That takes a shared library, a program, or --graph.")
    paths = [path.split(ARROW) for path in tables["paths"]["path"]] if "paths" in tables else []
    gone = list(tables["dropped"]["target"]) if "dropped" in tables else []
    targets = _drawn(tables["targets"], [name for path in paths for name in path] + gone)
    inside = tables["links"][["source", "target"]].isin(set(targets.index)).all(axis=1)
    links = list(tables["links"].loc[inside, ["source", "target"]].itertuples(False, None))
    places = _places(targets, links)
    heights = Counter(x for x, _ in places.values())
    figure = new_figure(max(heights.values()), 0.55)
    axes, boxes = figure.subplots(), {}
    for name, target in targets.iterrows():
        weight = units.size(target["file_bytes"]) if target["file_bytes"] > 0 else target["type"]
        text = f"{shortened(printable(name), max(12, 100 // len(heights)))}\n{weight}"
        border = {"edgecolor": TONE_COLOURS["bad"], "linestyle": "--"} if name in gone else {"edgecolor": "0.45"}
        style = {"boxstyle": "round,pad=0.35", "facecolor": "white", "linewidth": 1.4} | border
        boxes[name] = axes.text(*places[name], text, ha="center", va="center", size=8.5, bbox=style, parse_math=False)
    on_path = {link for path in paths for link in pairwise(path)}
    for source, target in sorted(links, key=lambda link: link in on_path):
        (x0, y0), (x1, y1) = places[source], places[target]
        # A link that passes a column is bent, so that it doesn't seem to end at a box on its way.
        bend = 0 if x1 - x0 == 1 else 0.13 if y0 + y1 >= 1 else -0.13
        arrow = {"arrowstyle": "-|>", "connectionstyle": f"arc3,rad={bend}", "shrinkA": 4, "shrinkB": 5}
        arrow |= {"color": BLUE, "linewidth": 2} if (source, target) in on_path else {"color": "0.6"}
        axes.annotate("", (0, 0.5), (1, 0.5), boxes[target], boxes[source], arrow, zorder=1)
    axes.set(xlim=(-0.5, len(heights) - 0.5), ylim=(1, 0))
    axes.set_axis_off()
    return figure


def _png(result: Result) -> bytes:
    from perflab.render.figures import own_style, quiet_png

    with own_style():
        return quiet_png(graph_picture(result))


def _drawn(targets: pd.DataFrame, first: list[str]) -> pd.DataFrame:
    """Those asked about and then the heaviest, each with a way to it from a root."""
    targets, chosen = targets.set_index("target"), set[str]()
    for name in [*first, *targets["only_bytes"].sort_values(ascending=False, kind="stable").index]:
        way = []
        while isinstance(name, str) and name not in chosen:
            way.append(name)
            name = targets.at[name, "via"]
        chosen.update(way[::-1][: _MOST_DRAWN - len(chosen)])
        if len(chosen) == _MOST_DRAWN:
            break
    return targets[targets.index.isin(chosen)]


def _places(targets: pd.DataFrame, links: list[tuple[str, str]]) -> dict[str, tuple[int, float]]:
    """A target stands to the right of all that need it, but for cycles, and near their height."""
    sources = {name: [source for source, target in links if target == name] for name in targets.index}
    column: dict[str, int] = {}
    while waiting := [name for name in sources if name not in column]:
        name = next((each for each in waiting if all(source in column for source in sources[each])), waiting[0])
        column[name] = max((column[source] + 1 for source in sources[name] if source in column), default=0)
    layers = defaultdict(list)
    for name, x in column.items():
        layers[x].append(name)
    places: dict[str, tuple[int, float]] = {}
    for x, names in sorted(layers.items()):
        heights = {name: [places[each][1] for each in sources[name] if each in places] or [0.5] for name in names}
        ordered = sorted(names, key=lambda name: sum(heights[name]) / len(heights[name]))
        places |= {name: (x, (n + 0.5) / len(names)) for n, name in enumerate(ordered)}
    return places
