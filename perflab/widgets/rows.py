"""Tables whose rows can be clicked. Only one page of rows is ever made of widgets, whatever the data's size."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import ipywidgets as w
import pandas as pd

from perflab.render.view import Table
from perflab.widgets.controls import button, mark, markup, reveal, row, say, styled, watched, words

Act = Callable[[Callable[..., object]], Callable[..., None]]


class OwnLook(NamedTuple):
    """Each row's HTML and each column's width in CSS, for a table whose cells have more than their text."""

    rows: Sequence[str]
    tracks: Sequence[str]


class Rows:
    """`click` is given a row's place on the page, and `sort` a column's title. With `ticks`, rows have a box."""

    def __init__(
        self, click: Callable[[int], object], sort: Callable[[str], object] | None = None, ticks: bool = False
    ) -> None:
        self._click, self._sort, self._ticks = click, sort, ticks
        self._heads = styled(w.Box(), "row heads")
        self._head_pool: list[Any] = []
        self._pool: list[Any] = []
        self.table = Table([])
        self.widget = styled(w.GridBox(), "table ticked" if ticks else "table")

    def show(
        self,
        table: Table,
        picked: Collection[int] = (),
        marks: Mapping[str, str] | None = None,
        own: OwnLook | None = None,
    ) -> None:
        """`marks` stand after the titles of columns."""
        self.table, rows = table, table.rows
        self._head_pool += map(self._new_head, range(len(self._head_pool), len(table.columns)))
        self._pool += map(self._new_row, range(len(self._pool), len(rows)))
        for head, column in zip(self._head_pool, table.columns, strict=False):
            head.description = f"{column.title} {(marks or {}).get(column.title, '')}".strip()
            mark(head, "number", column.numeric)
            mark(head, "barred", column.has_bars)
        for place, (box, cells) in enumerate(zip(self._pool, rows, strict=False)):
            control, text = box.children
            text.value = own.rows[place] if own else markup("cells", table.columns, cells)
            control.description = cells[0].text
            if self._ticks:
                control.value = place in picked
            mark(box, "picked", place in picked)
        tracks = ["max-content" if column.numeric else "minmax(90px, auto)" for column in table.columns]
        self.widget.layout.grid_template_columns = " ".join(
            [*["max-content"] * self._ticks, *(own.tracks if own else tracks)]
        )
        self._heads.children, self.widget.children = self._head_pool, (self._heads, *self._pool)
        for pool, used in ((self._head_pool, len(table.columns) * bool(rows)), (self._pool, len(rows))):
            for place, each in enumerate(pool):
                reveal(each, place < used)
        reveal(self.widget, rows)

    def _new_head(self, place: int) -> Any:
        head = button("", lambda: self._sort and self._sort(self.table.columns[place].title))
        head.disabled = self._sort is None
        return head

    def _new_row(self, place: int) -> Any:
        def click() -> None:
            # The click may have been made on a longer page than this one.
            if place < len(self.table.rows):
                self._click(place)

        control = (
            watched(styled(w.Checkbox(indent=False), "bare"), click) if self._ticks else button("", click, "cover")
        )
        return styled(w.Box([control, w.HTML()]), "row")


class Pager:
    def __init__(self, size: int, turned: Callable[[], object], act: Act) -> None:
        self.size, self.start = size, 0
        self._turned = turned
        self._label = words(classes="faint")
        self._back = button("Previous", act(lambda: self._turn(-1)))
        self._on = button("Next", act(lambda: self._turn(1)))
        self.widget = row(self._label, self._back, self._on, classes="pager")

    def fit(self, total: int) -> slice:
        """The page, kept within so many rows."""
        self.start = max(0, min(self.start, (total - 1) // self.size * self.size))
        end = min(total, self.start + self.size)
        say(self._label, f"{self.start + 1:,} to {end:,} of {total:,}")
        self._back.disabled, self._on.disabled = self.start == 0, end == total
        reveal(self.widget, total > self.size)
        return slice(self.start, end)

    def _turn(self, pages: int) -> None:
        self.start += pages * self.size
        self._turned()


class SortedRows:
    """A frame in pages, sorted by a click on a title. `draw` makes a page's table; `keys` has each title's column."""

    def __init__(
        self,
        draw: Callable[[pd.DataFrame], Table],
        keys: Mapping[str, str],
        click: Callable[[Any], object],
        act: Act,
        size: int = 12,
    ) -> None:
        self.frame = pd.DataFrame()
        self.picked: object = None
        self.drawn: Callable[[], object] = lambda: None
        self._draw, self._keys = draw, keys
        self._order: tuple[str, bool] | None = None
        self._pager = Pager(size, self.redraw, act)
        self.rows = Rows(act(lambda place: click(self._row(place))), act(self._sort_by))
        self._empty = words("None.", "faint")
        self.widget = styled(w.VBox([self.rows.widget, self._empty, self._pager.widget]), "stack")

    def show(self, frame: pd.DataFrame) -> None:
        if self._order and (key := self._keys[self._order[0]]) in frame:
            frame = frame.sort_values(key, ascending=self._order[1], kind="stable", key=_caseless)
        self.frame, self._pager.start = frame, 0
        self.redraw()

    def redraw(self) -> None:
        page = self.frame.iloc[self._pager.fit(len(self.frame))]
        marks = {self._order[0]: "▲" if self._order[1] else "▼"} if self._order else {}
        self.rows.show(self._draw(page), [at for at, key in enumerate(page.index) if key == self.picked], marks)
        reveal(self._empty, page.empty)
        self.drawn()

    def _row(self, place: int) -> Any:
        return next(self.frame.iloc[[self._pager.start + place]].itertuples())

    def _sort_by(self, title: str) -> None:
        """Text starts from A, and numbers from the largest. A second click turns the order round."""
        first = title, not pd.api.types.is_numeric_dtype(self.frame[self._keys[title]])
        self._order = (title, not first[1]) if self._order == first else first
        self.show(self.frame)


def _caseless(column: pd.Series) -> pd.Series:
    return column.str.lower() if pd.api.types.is_string_dtype(column) else column
