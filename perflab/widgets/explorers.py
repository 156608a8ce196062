"""The explorer for each kind of result."""

from collections.abc import Callable

import ipywidgets as w
import pandas as pd

from perflab.core.result import Result
from perflab.render.views import view_of
from perflab.widgets.charts import fill
from perflab.widgets.ops_explorer import OpsExplorer
from perflab.widgets.panel import Panel
from perflab.widgets.profile_explorer import ProfileExplorer
from perflab.widgets.size_explorer import SizeExplorer
from perflab.widgets.sweep_explorer import SweepExplorer

_EXPLORERS: dict[str, Callable[[Result], Panel]] = {
    "profile": ProfileExplorer,
    "ops": OpsExplorer,
    "size": SizeExplorer,
    "sweep": SweepExplorer,
}


def explorer_of(result: Result) -> Panel:
    return _EXPLORERS.get(result.kind, Reader)(result) if len(result.frame) else Reader(result)


class Reader(Panel):
    """A result that has no explorer of its own, as a notebook would show it."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result, view, shown = result, view_of(result), w.HTML()
        fill(shown, view)
        self._lay_out(shown)
        self._keep(view)

    @property
    def frame(self) -> pd.DataFrame:
        return self.result.frame
