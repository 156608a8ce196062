"""Which view a call of `dashboard` opens: the bench with all four as tabs, or one result's explorer."""

from collections import deque

import ipywidgets as w
import pandas as pd

from perflab.commands.dashboard.experiment import Experiment
from perflab.commands.dashboard.explore import Explore, explorer_of
from perflab.commands.dashboard.export import Choices, Export
from perflab.commands.dashboard.history import History
from perflab.core.errors import PerflabError
from perflab.core.kinds import kind_named
from perflab.core.result import Result
from perflab.store.entries import Entry, Query
from perflab.store.history import history
from perflab.widgets.panel import Panel

# ipywidgets holds every widget until it is closed, long after its cell was cleared or run again.
_MOST_OPEN = 10
_open: deque[Panel] = deque()


def open_view(result: Result | None, view: str | None, model: object) -> Panel:
    if view is None and result:
        view = "experiment" if kind_named(result.kind).experiment else "explore"
    if model is not None and view not in (None, "experiment"):
        raise PerflabError(f"A model is for the experiment, and this would open the {view} view. Leave it out.")
    panel = _panel(result, view, model)
    panel._wear_style()
    _open.append(panel)
    if len(_open) > _MOST_OPEN:
        _close(_open.popleft())
    return panel


def _close(widget: w.Widget) -> None:
    """A view goes before its parts, so that no job of its own reports to a closed widget."""
    parts = (*getattr(widget, "children", ()), *(getattr(widget, name, None) for name in ("layout", "style")))
    widget.close()
    for part in parts:
        if isinstance(part, w.Widget):
            _close(part)


def _panel(result: Result | None, view: str | None, model: object) -> Panel:
    match view:
        case "experiment":
            if result and not kind_named(result.kind).experiment:
                raise PerflabError(
                    f"An experiment opens from a result of run, passes, quantize or generate, not of {result.kind}."
                )
            return Experiment(result, model)
        case "history":
            return History(result)
        case "explore":
            return explorer_of(result) if result else Explore()
        case "export":
            return Export(given=result)
    return Bench(model)


class Bench(Panel):
    def __init__(self, model: object = None) -> None:
        super().__init__()
        self.experiment, self.history, self.explore = Experiment(model=model), History(), Explore()
        self.export = Export(self._choices)
        self._views = (self.experiment, self.history, self.explore, self.export)
        self._tabs = w.Tab(self._views)
        for index, title in enumerate(("Experiment", "History", "Explore", "Export")):
            self._tabs.set_title(index, title)
        self._tabs.observe(lambda _: self._freshen(self._views[self._tabs.selected_index or 0]), "selected_index")
        self.experiment._made = lambda result: self._freshen(self.history)
        self.history._opened, self.history._exported = self._open, self._export_picks
        self.history._reopened = self._reopen
        for view in self._views:
            view._twin_changed = self._gather_twins
        self._lay_out(self._tabs)
        self._freshen(self.history)
        self._gather_twins()

    @property
    def frame(self) -> pd.DataFrame:
        """That of the view in front."""
        return self._views[self._tabs.selected_index or 0].frame

    def _freshen(self, view: Panel) -> None:
        """Cells and other kernels add results meanwhile."""
        if view is not self.experiment:
            with view._reporting():
                view._refresh()

    def _open(self, result: Result) -> None:
        with self.explore._reporting():
            self.explore._open(result)
        self._tabs.selected_index = self._views.index(self.explore)

    def _reopen(self, result: Result) -> None:
        self.experiment._reopen(result)
        self._tabs.selected_index = self._views.index(self.experiment)

    def _export_picks(self) -> None:
        self._tabs.selected_index = self._views.index(self.export)
        with self.export._reporting():
            self.export._refresh(likeliest=True)

    def _choices(self) -> Choices:
        picks, diff = self.history._chosen(), self.history.result
        of_picks = diff and {diff.meta[side]["id"] for side in "ab"} == {each.id for each in picks}
        return {
            "the diff, and its two results": _stored(diff) + picks if of_picks else [],
            "ticked in the history": picks,
            "the experiment's result": _stored(self.experiment.result),
            "the result being explored": _stored(self.explore.result),
        }

    def _gather_twins(self) -> None:
        shown = (self.experiment, self.history, *[self.explore] * bool(self.explore.result))
        self._set_twin([part for view in shown for part in view._twin])


def _stored(result: Result | None) -> list[Entry]:
    """As it is now: it may have been renamed or deleted."""
    return history.newest(Query(id_start=result.id)) if result else []
