"""Choosing the view for a result."""

from collections.abc import Callable

from perflab.core.result import Result
from perflab.render.ablate_view import ablate_view
from perflab.render.bisect_view import bisect_view
from perflab.render.convert_view import convert_view
from perflab.render.diff_view import check_view, tables_diff_view, times_diff_view
from perflab.render.doctor_view import doctor_view
from perflab.render.frame_tables import frame_table
from perflab.render.ops_view import ops_diff_view, ops_view
from perflab.render.optimize_view import optimize_view
from perflab.render.passes_view import passes_view
from perflab.render.profile_diff_view import profile_diff_view
from perflab.render.profile_view import profile_view
from perflab.render.race_view import race_view
from perflab.render.size_view import size_diff_view, size_view
from perflab.render.sweep_view import sweep_view
from perflab.render.trace_view import trace_view
from perflab.render.tune_view import tune_view
from perflab.render.view import Layout, View, topic
from perflab.timing.tables import RACES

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
    "ablate": ablate_view,
    "bisect": bisect_view,
    "tune": tune_view,
    "sweep": sweep_view,
    "check": check_view,
    **{f"diff of {kind}": times_diff_view for kind in RACES},
    "size": size_view,
    "diff of size": size_diff_view,
}
_MOST_PLAIN_ROWS = 50


def view_of(result: Result) -> View:
    plain = tables_diff_view if result.kind == "diff" and "changes" in result.tables else _plain_view
    context, lead, blocks = _LAYOUTS.get(topic(result), plain)(result)
    context = [*context, f"id {result.id}"]
    notes = [f"Notes: {result.meta['notes']}"] if result.meta.get("notes") else []
    return View(f"{result.kind}: {result.name}", " · ".join(context), lead, [*notes, *result.findings], blocks)


def _plain_view(result: Result) -> Layout:
    """For a kind that a later version or an extension stored."""
    return Layout([], "", [frame_table(result.frame, {name: name for name in result.frame}, _MOST_PLAIN_ROWS)])
