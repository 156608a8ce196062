"""A profile to sort and filter, with the callers, callees and source of the function that is clicked."""

from typing import Any

import ipywidgets as w
import pandas as pd

from perflab.core.frames import TEXT
from perflab.core.result import Result
from perflab.profiling.profile import Profile, label, place
from perflab.profiling.tables import KEY
from perflab.render.profile_view import shares
from perflab.render.view import Column, Table, View
from perflab.render.views import view_of
from perflab.widgets.charts import fill
from perflab.widgets.controls import markup, menu, row, text_box, watched, words
from perflab.widgets.function_source import function_source
from perflab.widgets.panel import Panel
from perflab.widgets.rows import SortedRows

_KEYS = {"function": "label", "where": "place", "self time": "own", "own memory": "own", "share": "share"}
_KEYS |= {"with callees": "total", "in these calls": "total", "calls": "calls"}
_OURS = ["label", "place", "own", "total"]


class ProfileExplorer(Panel):
    """`callers` and `callees` are those of the function that was clicked."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result, self._profile, self._view = result, Profile.of(result), view_of(result)
        self._all = _labelled(self._profile.functions)
        self._source: list[Table] = []
        act = self._act
        self._search = watched(text_box("Filter", "function or file", classes="wide", live=True), act(self._filter))
        packages = sorted(set(self._all.get("package", ())) - {""})
        self._package = watched(
            menu("Package", [("any", None), *((each, each) for each in packages)]), act(self._filter)
        )
        self._functions = SortedRows(self._functions_table, _KEYS, self._choose, act)
        self._callers, self._callees = (SortedRows(self._calls_table, _KEYS, self._choose, act, 6) for _ in range(2))
        self._chosen, self._pane = w.HTML(), w.HTML()
        sides = [
            w.VBox([words(title, "label"), rows.widget])
            for title, rows in (("Callers", self._callers), ("Callees", self._callees))
        ]
        self._lay_out(
            w.HTML(markup("heading", self._view.title, self._view.context)),
            row(self._search, self._package),
            *(self._functions.widget, self._notice, self._chosen),
            *(row(*sides, classes="pair"), self._pane),
        )
        self._functions.drawn = self._update_twin
        with self._reporting():
            self._filter()
            self._choose(next(self._all.itertuples()))

    @property
    def frame(self) -> pd.DataFrame:
        """The functions, as they are filtered and sorted."""
        return _plain(self._functions.frame)

    @property
    def callers(self) -> pd.DataFrame:
        return _plain(self._callers.frame)

    @property
    def callees(self) -> pd.DataFrame:
        return _plain(self._callees.frame)

    def _filter(self) -> None:
        rows = self._all if self._package.value is None else self._all[self._all["package"] == self._package.value]
        for word in self._search.value.lower().split():
            rows = rows[(rows["label"] + " " + rows["place"]).str.lower().str.contains(word, regex=False)]
        self._functions.show(rows)

    def _choose(self, clicked: Any) -> None:
        profile = self._profile
        same = (self._all[KEY] == [getattr(clicked, column) for column in KEY]).all(axis=1)
        if (function := next(self._all[same].itertuples(), None)) is None:
            return self._tell(f"The profile has no figures of {clicked.label} itself.")
        figures = f"{profile.amount(function.own)} of its own, {profile.amount(function.total)} with callees"
        self._chosen.value = markup("heading", function.label, f"{function.place} · {figures}".strip(" ·"))
        self._callers.show(_labelled(profile.neighbours(function, callers=True)))
        self._callees.show(_labelled(profile.neighbours(function, callers=False)))
        source = function_source(self.result, function)
        fill(self._pane, View("", "", "", [], [source]))
        sides = (("Callers", self._callers), ("Callees", self._callees))
        self._source = [Table(rows.rows.table.columns, f"{title} of {function.label}") for title, rows in sides]
        self._source = [table for table in self._source if table.rows] + [source]
        self._functions.picked = function.Index
        self._functions.redraw()

    def _update_twin(self) -> None:
        view = self._view
        self._keep(
            View(view.title, view.context, view.lead, view.findings, [self._functions.rows.table, *self._source])
        )

    def _functions_table(self, page: pd.DataFrame) -> Table:
        own = self._amounts("self time" if self._profile.unit == "s" else "own memory", page["own"])
        return self._table(page, own, shares(list(page["share"])), self._amounts("with callees", page["total"]))

    def _calls_table(self, page: pd.DataFrame) -> Table:
        return self._table(page, self._amounts("in these calls", page["total"]))

    def _amounts(self, title: str, values: pd.Series) -> Column:
        return Column.of(title, [self._profile.amount(each) for each in values])

    def _table(self, page: pd.DataFrame, *figures: Column) -> Table:
        names = Column.of("function", list(page["label"]), numeric=False, code=True)
        calls = [Column.of("calls", [f"{each:,.0f}" for each in page["calls"]])] if self._profile.counted else []
        return Table([names, Column.of("where", list(page["place"]), numeric=False), *figures, *calls])


def _labelled(table: pd.DataFrame) -> pd.DataFrame:
    rows = list(table.itertuples())
    texts = {"label": [label(each) for each in rows], "place": [place(each) for each in rows]}
    return table.assign(**texts).astype(dict.fromkeys(texts, TEXT))


def _plain(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns=_OURS, errors="ignore").reset_index(drop=True)
