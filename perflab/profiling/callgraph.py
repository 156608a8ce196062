"""The call graph as DOT, written by gprof2dot, and as SVG where Graphviz is installed."""

import contextlib
import copy
import io
import itertools
import shutil
import subprocess
from typing import Any

from perflab.core import units
from perflab.core.errors import PerflabError, missing_extra
from perflab.core.interrupts import defers_interrupts
from perflab.core.result import Result
from perflab.profiling.profile import Profile, label, place, rows
from perflab.profiling.tables import KEY

_MOST_FUNCTIONS = 50
_LEAST_FUNCTION, _LEAST_CALL = 0.005, 0.001
# gprof2dot's colours run from blue through green to red. Only the hot path gets beyond this.
_WARMEST_OTHER = 0.5
_PATIENCE_S = 60
NO_GRAPHVIZ = "Drawing it needs Graphviz's `dot` program: apt install graphviz, or conda install graphviz."


def hot_path(profile: Profile) -> list[Any]:
    """From the heaviest root, into the heaviest callee for as long as that outweighs its caller's self time."""
    stacks = profile.stacks
    heaviest = stacks.groupby("parent")["total"].idxmax().to_dict()
    totals, owns, path, node = stacks["total"].tolist(), stacks["own"].tolist(), list[int](), heaviest.get(-1)
    while node is not None and (not path or totals[node] > owns[path[-1]]):
        path.append(node)
        node = heaviest.get(node)
    return list(stacks.take(path).itertuples())


def to_dot(result: Result) -> str:
    try:
        import gprof2dot
    except ImportError:
        raise missing_extra("A call graph", "profilers") from None
    profile = Profile.of(result)
    whole, table = profile.whole or 1.0, profile.functions
    path = [tuple(getattr(row, column) for column in KEY) for row in hot_path(profile)]
    hot_calls = set(itertools.pairwise(path))
    heavy = table[table["total"] >= _LEAST_FUNCTION * whole]
    half = _MOST_FUNCTIONS // 2
    chosen = {*heavy.nlargest(half, "total").index, *heavy.nlargest(half, "own").index}
    hot = set(path)
    graph, nodes = gprof2dot.Profile(), {}
    for index, key in enumerate(rows(table, *KEY)):
        if index in chosen or key in hot:
            row = next(table[index : index + 1].itertuples())
            figures = f"{units.percent(row.total / whole)} (own {units.percent(round(row.own / whole, 3))})"
            lines = [label(row), place(row), f"{figures}, {profile.amount(row.total)}"]
            lines += [units.counted(row.calls, "call")] if profile.counted else []
            node = nodes[key] = gprof2dot.Function(index, "\n".join(map(_literal, filter(None, lines))))
            node.weight = 1.0 if key in hot else _WARMEST_OTHER * min(1.0, row.total / whole)
            graph.add_function(node)
    for total, calls, *ends in rows(profile.edges, "total", "calls", *(f"caller_{column}" for column in KEY), *KEY):
        caller, callee = tuple(ends[:4]), tuple(ends[4:])
        if caller in nodes and callee in nodes and (total >= _LEAST_CALL * whole or (caller, callee) in hot_calls):
            call = gprof2dot.Call(nodes[callee].id)
            call[gprof2dot.TOTAL_TIME_RATIO] = min(1.0, total / whole)
            call[gprof2dot.CALLS] = calls if profile.counted else None
            call.weight = 1.0 if (caller, callee) in hot_calls else _WARMEST_OTHER * min(1.0, total / whole)
            nodes[caller].add_call(call)
    text = io.StringIO()
    theme = copy.copy(gprof2dot.themes["color"])
    theme.maxpenwidth = 2.0  # A wider arrow covers its label.
    gprof2dot.DotWriter(text).graph(graph, theme)
    return text.getvalue()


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
