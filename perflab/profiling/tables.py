"""A recording as tidy frames: the tree of stacks, and a row for each function."""

import functools
import linecache
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from perflab.core.notebook import cell_label
from perflab.core.paths import short_path
from perflab.profiling.record import Node, Site

KEY = ["function", "file", "line"]


class _Place(NamedTuple):
    function: str
    file: str
    line: int
    source: str


def stacks_table(threads: list[tuple[str, Node]], counted: bool) -> pd.DataFrame:
    """One row a node, each followed by those below it. `parent` is -1 at a thread's outermost frames."""
    place = functools.cache(functools.partial(_place, shorten=functools.cache(short_path)))
    rows: list[tuple[Any, ...]] = []
    for thread, root in threads:
        work = [(node, -1, 0) for node in root.children.values()]
        while work:
            node, parent, depth = work.pop()
            work.extend((child, len(rows), depth + 1) for child in node.children.values())
            rows.append((len(rows), parent, depth, thread, *place(node.site), *_figures(node)))
    columns = ["node", "parent", "depth", "thread", *_Place._fields, "self_s", "late_s", "calls"]
    table = pd.DataFrame(rows, columns=columns).astype(
        dict.fromkeys(["node", "parent", "depth", "line"], "int64")
        | dict.fromkeys(["thread", "function", "file", "source"], "str")
        | dict.fromkeys(["self_s", "late_s", "calls"], "float64")
    )
    totals = table["self_s"].tolist()
    for index, parent, *_ in reversed(rows):
        if parent >= 0:
            totals[parent] += totals[index]
    table["total_s"] = pd.Series(totals, dtype="float64")
    table["calls"] = table["calls"].astype("int64") if counted else float("nan")
    return table


def functions_table(stacks: pd.DataFrame) -> pd.DataFrame:
    """One row a function, by own time. A recursive function's total counts its outermost call alone."""
    path: list[object] = []
    open_calls: Counter[object] = Counter()
    outermost = []
    for depth, *key in zip(*(stacks[column].tolist() for column in ["depth", *KEY]), strict=True):
        while len(path) > depth:
            open_calls[path.pop()] -= 1
        path.append(tuple(key))
        open_calls[path[-1]] += 1
        outermost.append(open_calls[path[-1]] == 1)
    once = stacks.assign(total_s=stacks["total_s"] * pd.Series(outermost, dtype="float64"))
    groups = once.groupby(KEY, sort=False)
    table = groups[["self_s", "total_s", "calls"]].sum(min_count=1)
    table["share"] = table["self_s"] / table["self_s"].sum()
    table["source"] = groups["source"].first()
    return table.reset_index().sort_values(["self_s", "total_s"], ascending=False, ignore_index=True)


def _figures(node: Node) -> tuple[float, float, int]:
    return node.self_s, node.late_s, node.calls


def _place(site: Site, shorten: Callable[[str], str]) -> _Place:
    code = site.code
    if code is None:
        return _Place(site.name, "" if site.name.startswith("<") else f"<built-in {site.module or 'method'}>", 0, "")
    if site.name == "<module>" and cell_label(code.co_filename):
        # IPython compiles each statement of a cell alone, so each can have a row, with its text.
        line = min((line for _, _, line in code.co_lines() if line), default=1)
        return _Place(site.name, shorten(code.co_filename), line, linecache.getline(code.co_filename, line).strip())
    return _Place(site.name, shorten(code.co_filename), code.co_firstlineno, "")
