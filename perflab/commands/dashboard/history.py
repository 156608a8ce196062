"""The History view: search the store, and work on the results that are ticked."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

import ipywidgets as w
import pandas as pd

from perflab.commands.dashboard.trend import trend_view
from perflab.commands.diff import diff
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.paths import clipped
from perflab.core.result import Result
from perflab.render.view import Column, Table, View
from perflab.render.views import view_of
from perflab.store.entries import Entry, Query, entries_frame, trend_frame
from perflab.store.history import history
from perflab.widgets.charts import fill
from perflab.widgets.controls import (
    button,
    is_revealed,
    menu,
    offer,
    reveal,
    row,
    say,
    styled,
    text_box,
    watched,
    words,
)
from perflab.widgets.panel import Panel
from perflab.widgets.rows import Pager, Rows

_PAGE = 10
_AGES = (("any time", 0), ("the last hour", 1), ("the last day", 24), ("the last week", 168), ("the last 30 days", 720))
_LONGEST_TEXT = 80


class History(Panel):
    """`result` is the one that was last opened or made by Diff, and `trend` the frame of the last trend."""

    def __init__(self, result: Result | None = None) -> None:
        super().__init__()
        self.result: Result | None = None
        self.trend = trend_frame([])
        self._opened: Callable[[Result], object] = self._show_result
        self._exported: Callable[[], object] | None = None
        self._picks: dict[str, Entry] = {}
        self._page: list[Entry] = []
        self._detail: list[View] = []
        act = self._act
        self._search = text_box("Search", "name, notes, model or id", result.name if result else "", "wide", live=True)
        self._kind, self._age = menu("Kind", [("any", None)]), menu("Made", _AGES)
        for control in (self._search, self._kind, self._age):
            watched(control, act(self._filter))
        self._rows, self._pager = Rows(act(self._tick), ticks=True), Pager(_PAGE, self._draw, act)
        self._status = words(classes="faint")
        actions = {"Open": self._open, "Diff": self._diff, "Trend": self._follow, "Rename or annotate": self._edit}
        actions |= {"Export": self._export, "Delete": self._ask, "Pick all": self._pick_all, "Clear": self._clear}
        self._buttons = {name: button(name, act(action)) for name, action in actions.items()}
        self._name = text_box("Name", classes="full")
        self._notes = styled(w.Textarea(description="Notes", rows=3, continuous_update=False), "field full")
        saving = row(button("Save", act(self._save), "main"), button("Discard", act(self._draw)))
        self._editor = styled(w.VBox([self._name, self._notes, saving]), "stack form")
        self._question = words()
        answers = button("Delete for good", act(self._delete), "danger"), button("Keep", act(self._draw))
        self._asking = row(self._question, *answers, classes="notice bad")
        self._pane = w.HTML()
        self._lay_out(
            row(self._search, self._kind, self._age, button("Refresh", act(self._refresh))),
            self._rows.widget,
            row(styled(self._status, "wide"), self._pager.widget),
            row(*self._buttons.values()),
            *(self._editor, self._asking, self._notice, self._pane),
        )
        self._close_forms()
        with self._reporting():
            self._picks = {each.id: each for each in history.newest(Query(id_start=result.id))} if result else {}
            self._refresh()

    @property
    def frame(self) -> pd.DataFrame:
        """All that the search and the filters admit, newest first."""
        return entries_frame(history.newest(self._query()))

    @property
    def picked(self) -> pd.DataFrame:
        """The results that are ticked, oldest first."""
        return entries_frame(self._chosen())

    def _chosen(self) -> list[Entry]:
        return sorted(self._picks.values(), key=lambda entry: entry.stamp)

    def _query(self) -> Query:
        since = datetime.now(UTC) - timedelta(hours=self._age.value) if self._age.value else None
        return Query(kind=self._kind.value, search=self._search.value, since=since)

    def _refresh(self) -> None:
        offer(self._kind, [("any", None), *((kind, kind) for kind in sorted(history.count_by_kind(Query())))])
        if self._picks:
            # A cell or another kernel may have deleted some.
            self._picks = {each.id: each for each in history.entries() if each.id in self._picks}
        self._list()

    def _filter(self) -> None:
        self._pager.start = 0
        self._draw()

    def _draw(self) -> None:
        self._close_forms()
        self._list()

    def _close_forms(self) -> None:
        """Any change closes the editor and the question, so that neither is answered for other results."""
        reveal(self._editor, False)
        reveal(self._asking, False)

    def _list(self) -> None:
        query = self._query()
        total = history.count_by_kind(query).total()
        page = self._pager.fit(total)
        self._page = history.newest(query, page.stop)[page]
        table = history_table(self._page)
        self._rows.show(table, [place for place, entry in enumerate(self._page) if entry.id in self._picks])
        found = units.counted(total, "result") if total else "No results" + " match" * (query != Query())
        count, unseen = len(self._picks), len(self._picks.keys() - {entry.id for entry in self._page})
        picked = f"{count:,} picked" + f", {unseen:,} of them not on this page" * bool(unseen)
        say(
            self._status,
            f"{found}. {picked}." if count else f"{found}." + " Tick one, or two for a diff." * bool(total),
        )
        usable = dict.fromkeys(("Open", "Trend", "Rename or annotate"), count == 1) | {"Diff": count == 2}
        for name, control in self._buttons.items():
            control.disabled = not (usable | {"Pick all": total > 0}).get(name, count > 0)
        reveal(self._buttons["Export"], self._exported)
        self._keep(View("History", found + ", newest first" * (total > 1), "", [], [table]), *self._detail)

    def _tick(self, place: int) -> None:
        entry = self._page[place]
        if not self._picks.pop(entry.id, None):
            self._picks[entry.id] = entry
        self._draw()

    def _pick_all(self) -> None:
        self._picks = {entry.id: entry for entry in history.newest(self._query())}
        self._draw()

    def _clear(self) -> None:
        self._picks = {}
        self._draw()

    def _open(self) -> None:
        self._opened(history.load(self._chosen()[0].id))

    def _export(self) -> None:
        if self._exported:
            self._exported()

    def _diff(self) -> None:
        self._show(None)
        self._show_result(diff(*(history.load(entry.id) for entry in self._chosen())))

    def _follow(self) -> None:
        (entry,) = self._chosen()
        self._show(None)
        self.trend = trend_frame(history.newest(Query(entry.name, entry.kind))[::-1])
        self._show(trend_view(entry.name, entry.kind, self.trend))

    def _show_result(self, result: Result) -> None:
        self._show(view_of(result), result)
        if trouble := history.why_unsaved(result.id):
            raise PerflabError(trouble)

    def _show(self, view: View | None, result: Result | None = None) -> None:
        self.result, self._detail = result, [view] if view else []
        fill(self._pane, view)
        self._close_forms()
        self._refresh()

    def _edit(self) -> None:
        entry = history.find(self._chosen()[0].id)
        self._draw()
        self._name.value, self._notes.value = entry.name, entry.notes
        reveal(self._editor, True)

    def _save(self) -> None:
        if not is_revealed(self._editor):
            return
        (id,) = self._picks
        history.relabel(id, self._name.value, self._notes.value)
        self._picks = {id: history.find(id)}
        self._draw()

    def _ask(self) -> None:
        self._draw()
        chosen = self._chosen()
        what = f"{chosen[0].name!r} ({chosen[0].id})" if len(chosen) == 1 else units.counted(len(chosen), "result")
        say(self._question, f"Delete {what}? This can't be undone.")
        reveal(self._asking, True)

    def _delete(self) -> None:
        # A second click, or one that crossed with a change of the picks, is no answer.
        if not is_revealed(self._asking):
            return
        ids, self._picks = list(self._picks), {}
        try:
            history.delete(ids)
        finally:
            self._show(None)
        self._tell(f"Deleted {units.counted(len(ids), 'result')}.")


def history_table(entries: Sequence[Entry]) -> Table:
    texts = {
        "name": [_brief(each.name) for each in entries],
        "kind": [each.kind for each in entries],
        "made": [f"{each.created.astimezone():%Y-%m-%d %H:%M}" for each in entries],
        "figure": [_figure(each) for each in entries],
        "verdicts": [_verdicts(each) for each in entries],
        "notes": [_brief(each.notes) for each in entries],
        "id": [each.id for each in entries],
    }
    whole = ("made", "figure", "id")
    return Table([Column.of(title, cells, title in whole, title == "id") for title, cells in texts.items()])


def _brief(text: str) -> str:
    text = " ".join(text.split())
    return clipped(text, _LONGEST_TEXT)


def _figure(entry: Entry) -> str:
    """The first headline: for a race, the baseline's median."""
    shown = ((units.seconds if each.unit == "s" else units.size)(each.value) for each in entry.headlines)
    return next(shown, "")


def _verdicts(entry: Entry) -> str:
    counts = Counter(each.verdict for each in entry.headlines if each.verdict not in ("", "baseline"))
    return ", ".join(verdict if counts.total() == 1 else f"{count} {verdict}" for verdict, count in counts.items())
