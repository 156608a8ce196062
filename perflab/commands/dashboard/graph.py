"""The button under a result that opens its graph."""

from typing import Any

import ipywidgets as w

from perflab.commands.view.subjects import graph_result
from perflab.core.result import Result
from perflab.render.views import view_of
from perflab.widgets.charts import fill
from perflab.widgets.controls import button
from perflab.widgets.panel import Panel

_SHOW, _HIDE = "Show the graph", "Hide the graph"


def graph_opener(result: Result, panel: Panel) -> list[Any]:
    """The widgets to add to the panel, which reports what goes wrong."""

    def toggle() -> None:
        fill(shown, None if shown.value else view_of(graph_result(result)))
        opener.description = _HIDE if shown.value else _SHOW

    opener, shown = button(_SHOW, panel._act(toggle)), w.HTML()
    return [opener, shown, *[panel._notice] * (panel._notice not in panel.children)]
