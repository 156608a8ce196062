"""Which view a call of `dashboard` opens: the bench with all four as tabs, or one result's explorer."""

from collections import deque

import ipywidgets as w
import pandas as pd

from perflab.commands.dashboard.experiment import Experiment
from perflab.commands.dashboard.export import Choices, Export
from perflab.commands.dashboard.graph import graph_opener
from perflab.commands.dashboard.history import History
from perflab.commands.shared.options import GRAPH_ANNEX
from perflab.core.errors import PerflabError
from perflab.core.kinds import kind_named
from perflab.core.result import Result
from perflab.render.view import View
from perflab.render.views import view_of
from perflab.store.entries import Entry, Query
from perflab.store.history import history
from perflab.widgets.charts import fill
from perflab.widgets.controls import dismantle, menu, offer, watched
from perflab.widgets.panel import Panel

# ipywidgets holds every widget until it is closed, long after its cell was cleared or run again.
_MOST_OPEN = 10
_open: deque[Panel] = deque()
_MOST_OFFERED = 50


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
    for part in (*getattr(widget, "children", ()), *(getattr(widget, name, None) for name in ("layout", "style"))):
        if isinstance(part, w.Widget):
            _close(part)
    widget.close()


def _panel(result: Result | None, view: str | None, model: object) -> Panel:
    match view:
        case "experiment":
            if result and not kind_named(result.kind).experiment:
                raise PerflabError(f"An experiment opens from a result of run or passes, not of {result.kind}.")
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


class Explore(Panel):
    """`explorer` is that of `result`, once one is open."""

    def __init__(self) -> None:
        super().__init__()
        self.result: Result | None = None
        self.explorer: Panel | None = None
        self._menu = watched(menu("Result", classes="full"), self._act(self._pick))
        self._holder = w.VBox()
        self._lay_out(self._menu, self._notice, self._holder)
        with self._reporting():
            self._keep(View("Explore", "", "No result is open.", [], []))
            self._refresh()

    @property
    def frame(self) -> pd.DataFrame:
        return self.explorer.frame if self.explorer else pd.DataFrame()

    def _refresh(self) -> None:
        entries = {each.id: each for each in history.newest(Query(), _MOST_OFFERED)}
        if self.result:
            entries.setdefault(self.result.id, Entry.of(self.result))
        titles = [
            (f"{each.kind}: {each.name[:80]} · {each.created.astimezone():%Y-%m-%d %H:%M} · {id}", id)
            for id, each in entries.items()
        ]
        offer(self._menu, [("Pick one of the latest, or open any from the history…", None), *titles])

    def _pick(self) -> None:
        if self._menu.value:
            self._open(history.load(self._menu.value))

    def _open(self, result: Result) -> None:
        explorer = explorer_of(result)
        if self.explorer:
            dismantle(self.explorer)
        self.result, self.explorer = result, explorer
        self._refresh()
        self._menu.value, self._holder.children = result.id, [explorer]
        explorer._twin_changed = lambda: self._set_twin(explorer._twin)
        explorer._twin_changed()


def explorer_of(result: Result) -> Panel:
    kind = kind_named(result.kind)
    explorer: Panel = (kind.load(kind.explorer) if kind.explorer and len(result.frame) else Reader)(result)
    if kind.annex == GRAPH_ANNEX:
        explorer.children = (*explorer.children, *graph_opener(result, explorer))
    return explorer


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
