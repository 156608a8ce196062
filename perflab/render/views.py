"""Choosing the view for a result."""

from collections.abc import Callable

from perflab.core.result import Result
from perflab.render.convert_view import convert_view
from perflab.render.doctor_view import doctor_view
from perflab.render.ops_view import ops_diff_view, ops_view
from perflab.render.optimize_view import optimize_view
from perflab.render.passes_view import passes_view
from perflab.render.profile_diff_view import profile_diff_view
from perflab.render.profile_view import profile_view
from perflab.render.race_view import race_view
from perflab.render.trace_view import trace_view
from perflab.render.view import Column, Layout, Table, View, topic

_LAYOUTS: dict[str, Callable[[Result], Layout]] = {
    "profile": profile_view,
    "diff of profile": profile_diff_view,
    "time": race_view,
    "compare": race_view,
    "run": race_view,
    "convert": convert_view,
    "doctor": doctor_view,
    "passes": passes_view,
    "optimize": optimize_view,
    "trace": trace_view,
    "ops": ops_view,
    "diff of ops": ops_diff_view,
}
_MOST_PLAIN_ROWS = 50


def view_of(result: Result) -> View:
    context, lead, blocks = _LAYOUTS.get(topic(result), _plain_view)(result)
    context = [*context, f"id {result.id}"]
    return View(f"{result.kind}: {result.name}", " · ".join(context), lead, result.findings, blocks)


def _plain_view(result: Result) -> Layout:
    """For a kind that a later version or an extension stored."""
    frame = result.frame.head(_MOST_PLAIN_ROWS)
    columns = [Column.of(str(name), [str(value) for value in frame[name]]) for name in frame]
    return Layout([], "", [Table(columns)])
