"""The Explore view: any stored result, in the explorer of its kind."""

import ipywidgets as w
import pandas as pd

from perflab.commands.dashboard.graph import graph_opener
from perflab.commands.shared.options import GRAPH_ANNEX
from perflab.core.kinds import kind_named
from perflab.core.result import Result
from perflab.render.view import View
from perflab.render.views import view_of
from perflab.store.entries import Entry, Query
from perflab.store.history import history
from perflab.widgets.charts import fill
from perflab.widgets.controls import dismantle, menu, offer, watched
from perflab.widgets.panel import Panel

_MOST_OFFERED = 50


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
