"""A size result: its treemap, and all its rows to sort and filter."""

from typing import Any

import ipywidgets as w
import pandas as pd

from perflab.commands.size.pictures import treemap_block
from perflab.core.result import Result
from perflab.render.frame_tables import frame_table
from perflab.render.view import Table, View
from perflab.render.views import view_of
from perflab.widgets.charts import fill
from perflab.widgets.controls import markup, row, text_box, watched
from perflab.widgets.headline import headline
from perflab.widgets.panel import Panel
from perflab.widgets.rows import SortedRows

_FIGURES = {"base_file_bytes": "before", "file_bytes": "in the file", "change_bytes": "change", "share": "share"}
_FIGURES |= {"vm_bytes": "in memory", "symbols": "symbols"}


class SizeExplorer(Panel):
    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result, view = result, view_of(result)
        figures = {name: title for name, title in _FIGURES.items() if name in result.frame and result.frame[name].any()}
        self._titles = {level: level for level in result.meta["options"]["by"]} | figures
        self._search = watched(
            text_box("Filter", "any part of a name", classes="wide", live=True), self._act(self._filter)
        )
        self._rows = SortedRows(
            self._table, {title: name for name, title in self._titles.items()}, self._choose, self._act
        )
        self._chosen, treemap = w.HTML(), w.HTML()
        self._lay_out(headline(view), treemap, row(self._search), self._rows.widget, self._chosen, self._notice)
        self._keep(view)
        with self._reporting():
            fill(treemap, View("", "", "", [], [treemap_block(result)]))
            self._filter()

    @property
    def frame(self) -> pd.DataFrame:
        """The rows, as they are filtered and sorted."""
        return self._rows.frame.reset_index(drop=True)

    def _filter(self) -> None:
        rows = self.result.frame
        for word in self._search.value.lower().split():
            rows = rows[rows["label"].str.lower().str.contains(word, regex=False)]
        self._rows.show(rows)

    def _table(self, page: pd.DataFrame) -> Table:
        return frame_table(page, self._titles, len(page))

    def _choose(self, clicked: Any) -> None:
        """A symbol's name may be far longer than its cell."""
        self._chosen.value = markup("line", "Its whole name:", clicked.label)
        self._rows.picked = clicked.Index
        self._rows.redraw()
