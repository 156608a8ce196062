"""Which view a call of `dashboard` opens."""

from collections import deque

import ipywidgets as w

from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.widgets.bench import Bench
from perflab.widgets.experiment import Experiment
from perflab.widgets.explore import Explore
from perflab.widgets.explorers import explorer_of
from perflab.widgets.export import Export
from perflab.widgets.history import History
from perflab.widgets.panel import Panel

_EXPERIMENTS = ("run", "passes")
# ipywidgets holds every widget until it is closed, long after its cell was cleared or run again.
_MOST_OPEN = 10
_open: deque[Panel] = deque()


def open_view(result: Result | None, view: str | None, model: object) -> Panel:
    if view is None and result:
        view = "experiment" if result.kind in _EXPERIMENTS else "explore"
    if model is not None and view not in (None, "experiment"):
        raise PerflabError(f"A model is for the experiment, and this would open the {view} view. Leave it out.")
    panel = _panel(result, view, model)
    panel._wear_style()
    _open.append(panel)
    if len(_open) > _MOST_OPEN:
        _close(_open.popleft())
    return panel


def _close(widget: w.Widget) -> None:
    for part in (*getattr(widget, "children", ()), *(getattr(widget, name, None) for name in ("layout", "style"))):
        if isinstance(part, w.Widget):
            _close(part)
    widget.close()


def _panel(result: Result | None, view: str | None, model: object) -> Panel:
    match view:
        case "experiment":
            if result and result.kind not in _EXPERIMENTS:
                raise PerflabError(f"An experiment opens from a result of run or passes, not of {result.kind}.")
            return Experiment(result, model)
        case "history":
            return History(result)
        case "explore":
            return explorer_of(result) if result else Explore()
        case "export":
            return Export(given=result)
    return Bench(model)
