"""The call graph as DOT, written by gprof2dot, and as SVG where Graphviz is installed."""

import contextlib
import copy
import io
import itertools
import shutil
import subprocess
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from perflab.core import units
from perflab.core.errors import PerflabError, missing_extra
from perflab.core.interrupts import defers_interrupts
from perflab.core.result import Result
from perflab.profiling.places import is_model
from perflab.profiling.profile import Profile, is_own, label, place, rows
from perflab.profiling.tables import KEY

_USUAL_FUNCTIONS, _MOST_FUNCTIONS = 14, 24
_LEAST_FUNCTION, _LEAST_CALL, _LEAST_END, _LEAST_FORK = 0.005, 0.005, 0.03, 0.1
_NEARLY_ALL = 0.85
# gprof2dot's colours run from blue through green to red. Only the hot path gets beyond this.
_WARMEST_OTHER = 0.5
_PATIENCE_S = 60
NO_GRAPHVIZ = "Drawing it needs Graphviz's `dot` program: apt install graphviz, or conda install graphviz."


Key = tuple[Any, ...]


class Pruned:
    """The functions that are worth a box: the user's, the models, the calls into libraries, and where the time ends up.

    `through` has the time of the calls that lead from one to another through functions that are left out.
    """

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self.functions = self._chosen()
        self._shown = set(rows(self.functions, *KEY))
        self.through: dict[tuple[Key, Key], float] = defaultdict(float)
        keys, nearest = list(rows(profile.stacks, *KEY)), list[int]()
        for key, (parent, total) in zip(keys, rows(profile.stacks, "parent", "total"), strict=True):
            nearest.append(above := parent if parent < 0 or keys[parent] in self._shown else nearest[parent])
            if key in self._shown and above not in (-1, parent) and keys[above] != key:
                self.through[keys[above], key] += total

    @property
    def hot_path(self) -> list[Any]:
        """From the heaviest root, into the heaviest callee for as long as that outweighs its caller's self time."""
        stacks = self._profile.stacks
        heaviest = stacks.groupby("parent")["total"].idxmax().to_dict()
        totals, owns, path, node = stacks["total"].tolist(), stacks["own"].tolist(), list[int](), heaviest.get(-1)
        while node is not None and (not path or totals[node] > owns[path[-1]]):
            path.append(node)
            node = heaviest.get(node)
        return [row for row in stacks.take(path).itertuples() if _key(row) in self._shown]

    def _chosen(self) -> pd.DataFrame:
        table, edges, whole = self._profile.functions, self._profile.edges, self._profile.whole
        table = table[table["total"] >= _LEAST_FUNCTION * whole]
        if len(table) <= _MOST_FUNCTIONS // 2:
            return table
        mine = is_own(table) | table["file"].map(is_model)
        own = table[mine].nlargest(_MOST_FUNCTIONS // 2, "total")
        callers = {key for key in rows(own, *KEY) if not is_model(key[1])}
        called = {ends[4:] for ends in rows(edges, *(f"caller_{each}" for each in KEY), *KEY) if ends[:4] in callers}
        entries = table[~mine & np.array([key in called for key in rows(table, *KEY)])].nlargest(
            _MOST_FUNCTIONS // 4, "total"
        )
        ends = table[table["own"] >= _LEAST_END * whole].nlargest(_MOST_FUNCTIONS // 4, "own")
        chosen = {*own.index, *entries.index, *ends.index, *table.nlargest(1, "own").index}
        # The rest of the room goes to where the time forks. A function that hands nearly all of it on says little.
        handed_on = edges.groupby([f"caller_{each}" for each in KEY])["total"].max().to_dict()
        forks = table[
            [handed_on.get(tuple(key), 0) < _NEARLY_ALL * total for total, *key in rows(table, "total", *KEY)]
        ]
        forks = forks[(forks["total"] >= _LEAST_FORK * whole) & ~forks.index.isin(chosen)]
        return table[
            table.index.isin({*chosen, *forks.nlargest(max(0, _USUAL_FUNCTIONS - len(chosen)), "total").index})
        ]


def _key(row: Any) -> Key:
    return tuple(getattr(row, column) for column in KEY)


def to_dot(result: Result) -> str:
    try:
        import gprof2dot
    except ImportError:
        raise missing_extra("A call graph", "profilers") from None
    profile = Profile.of(result)
    whole, pruned = profile.whole or 1.0, Pruned(profile)
    path = list(map(_key, pruned.hot_path))
    hot, hot_calls = set(path), set(itertools.pairwise(path))
    graph, nodes = gprof2dot.Profile(), {}
    row: Any
    for row in pruned.functions.itertuples():
        figures = f"{units.percent(row.total / whole)} (self {units.percent(round(row.own / whole, 3))})"
        lines = [label(row), place(row), f"{figures}, {profile.amount(row.total)}"]
        lines += [units.counted(row.calls, "call")] if profile.counted else []
        node = nodes[_key(row)] = gprof2dot.Function(row.Index, "\n".join(map(_literal, filter(None, lines))))
        node.weight = 1.0 if _key(row) in hot else _WARMEST_OTHER * min(1.0, row.total / whole)
        graph.add_function(node)
    ends = rows(profile.edges, "total", "calls", *(f"caller_{column}" for column in KEY), *KEY)
    direct = {(each[2:6], each[6:]): each[:2] for each in ends if each[2:6] in nodes and each[6:] in nodes}
    dashed = []
    for pair in direct | pruned.through:
        total, calls = direct.get(pair, (0.0, None))
        total, (caller, callee) = total + pruned.through.get(pair, 0.0), (nodes[key] for key in pair)
        if total >= _LEAST_CALL * whole or pair in hot_calls:
            call = gprof2dot.Call(callee.id)
            call[gprof2dot.TOTAL_TIME_RATIO] = min(1.0, total / whole)
            call[gprof2dot.CALLS] = calls if profile.counted and pair not in pruned.through else None
            call.weight = 1.0 if pair in hot_calls else _WARMEST_OTHER * min(1.0, total / whole)
            caller.add_call(call)
            dashed += [f"\t{caller.id} -> {callee.id} ["] * (pair in pruned.through)
    text = io.StringIO()
    theme = copy.copy(gprof2dot.themes["color"])
    theme.maxpenwidth = 2.0  # A wider arrow covers its label.
    gprof2dot.DotWriter(text).graph(graph, theme)
    dot = text.getvalue()
    for start in dashed:
        dot = dot.replace(f"\n{start}", f"\n{start}style=dashed, ")
    return dot


def has_graphviz() -> bool:
    return shutil.which("dot") is not None


def to_svg(result: Result) -> bytes:
    dot = to_dot(result).encode(errors="replace")
    if not has_graphviz():
        raise PerflabError(f"Can't make an SVG of the call graph. {NO_GRAPHVIZ} A .dot file needs neither.")
    try:
        with contextlib.ExitStack() as ending:
            process = _start_dot(ending)
            svg, complaint = process.communicate(dot, _PATIENCE_S)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise PerflabError(f"Graphviz failed: {error}") from None
    if process.returncode:
        raise PerflabError(f"Graphviz failed: {complaint.decode(errors='replace')[:200]}")
    return svg


@defers_interrupts
def _start_dot(ending: contextlib.ExitStack) -> subprocess.Popen[bytes]:
    """`subprocess.run` doesn't wait for the process that it kills after an interrupt, which leaves a zombie."""
    pipe = subprocess.PIPE
    process = ending.enter_context(subprocess.Popen(["dot", "-Tsvg"], stdin=pipe, stdout=pipe, stderr=pipe))
    ending.callback(process.wait)
    ending.callback(process.kill)
    return process


def _literal(text: str) -> str:
    """Graphviz reads entities in a label, and passes control characters on into the SVG, where they are illegal."""
    return "".join(each if each.isprintable() else " " for each in text).replace("&", "&amp;")
