"""The figure for each kind of result."""

from matplotlib.figure import Figure

from perflab.commands.ablate.view import ablate_plot
from perflab.commands.convert.plot import waterfall
from perflab.commands.diff.view import times_diff_plot
from perflab.commands.ops.plot import ops_plot
from perflab.commands.optimize.plot import graph_parts, graph_plot
from perflab.commands.passes.plot import _passes
from perflab.commands.profile.plot import _profile, _profile_diff
from perflab.commands.shared.ratio_plot import _race
from perflab.commands.size.plot import size_plot
from perflab.commands.sweep.plot import sweep_plot
from perflab.commands.trace.picture import timeline_plot
from perflab.commands.tune.view import tune_plot
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.render.figures import own_style
from perflab.render.view import topic
from perflab.timing.tables import RACES


@own_style()
def plot(result: Result, part: str | None = None) -> Figure:
    if part is not None and result.kind == "profile":
        raise PerflabError("A profile has one plot. `view` has its flame graph, its call graph and snakeviz.")
    if result.kind == "sweep":
        return sweep_plot(result, part)
    if topic(result) in ("size", "diff of size"):
        return size_plot(result, part)
    if part is not None or result.kind == "optimize":
        return graph_plot(result, part or graph_parts(result)[0])
    draw = _PLOTS.get(topic(result))
    if draw is None:
        raise PerflabError(f"There is no plot for a {result.kind!r} result.")
    return draw(result)


_PLOTS = {
    "time": _race,
    "compare": _race,
    "run": _race,
    "profile": _profile,
    "diff of profile": _profile_diff,
    "passes": _passes,
    "ablate": ablate_plot,
    "tune": tune_plot,
    "check": times_diff_plot,
    **{f"diff of {kind}": times_diff_plot for kind in RACES},
    "convert": waterfall,
    "trace": timeline_plot,
    "ops": ops_plot,
    "diff of ops": ops_plot,
}
