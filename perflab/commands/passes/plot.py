"""The passes that took longest, and what those of perflab changed."""

from matplotlib.figure import Figure

from perflab.core.result import Result
from perflab.render.figures import bar_figure

_MOST_PASSES = 12


def passes_plot(result: Result) -> Figure:
    top = result.frame.dropna(subset="seconds").nlargest(_MOST_PASSES, "seconds")
    return bar_figure(list(top["pass"]), list(top["seconds"]), "time in the pass")
