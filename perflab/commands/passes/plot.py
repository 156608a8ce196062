"""The passes that took longest, and what those of perflab changed."""

from matplotlib.figure import Figure

from perflab.commands.profile.view import HOT_SPOTS
from perflab.core.result import Result
from perflab.render.figures import bar_figure


def _passes(result: Result) -> Figure:
    top = result.frame.dropna(subset="seconds").nlargest(HOT_SPOTS, "seconds")
    return bar_figure(list(top["pass"]), list(top["seconds"]), "time in the pass")
