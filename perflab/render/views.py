"""Choosing the view for a result."""

from collections.abc import Callable

from perflab.commands.ablate.view import ablate_view
from perflab.commands.bisect.view import bisect_view
from perflab.commands.check.view import check_view
from perflab.commands.convert.view import convert_view
from perflab.commands.diff.view import tables_diff_view, times_diff_view
from perflab.commands.doctor.view import doctor_view
from perflab.commands.ops.view import ops_diff_view, ops_view
from perflab.commands.optimize.view import optimize_view
from perflab.commands.passes.view import passes_view
from perflab.commands.profile.diff_view import profile_diff_view
from perflab.commands.profile.view import profile_view
from perflab.commands.shared.race_view import race_view
from perflab.commands.size.view import size_diff_view, size_view
from perflab.commands.sweep.view import sweep_view
from perflab.commands.trace.view import trace_view
from perflab.commands.tune.view import tune_view
from perflab.core.result import Result
from perflab.render.frame_tables import frame_table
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
