"""A size result as a treemap to drill into, with nested bars where scripts don't run."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from perflab.binary.rollup import REST
from perflab.core import units
from perflab.core.result import Result
from perflab.render.html import page
from perflab.render.view import Box, Flame, Interactive

_HEIGHT = 480
_LONGEST_LABEL = 160
_NARROWEST_BAR, _DEEPEST_BAR = 0.01, 3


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
