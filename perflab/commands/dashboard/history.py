"""The History view: search the store, and work on the results that are ticked."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import ipywidgets as w
import pandas as pd

from perflab.commands.dashboard.comparison import comparison_frame, comparison_view
from perflab.commands.dashboard.history_table import NEWEST_FIRST, history_look, history_table, in_order, needs_facts
from perflab.commands.dashboard.trend import trend_frame, trend_view
from perflab.commands.diff import diff
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.kinds import kind_named
from perflab.core.result import Result
from perflab.render.view import View
from perflab.render.views import view_of
from perflab.store.entries import Entry, Query, stamp_of
from perflab.store.facts import Facts, Listed, listed_frame, matching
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
_MOST_COMPARED = 50
_AGES = (("any time", 0), ("the last hour", 1), ("the last day", 24), ("the last week", 168), ("the last 30 days", 720))
_NEEDS = {
    "Open": "Explore one result",
    "Reopen in the form": "Fill the experiment's form with one run's settings",
    "Compare": f"Set 2 to {_MOST_COMPARED} results side by side",
    "Diff": "Show what changed between two results of one kind",
    "Trend": "Draw all results with the name and kind of one",
    "Rename or annotate": "Change one result's name or notes",
    "Export": "Write the ticked results to a file",
    "Delete": "Delete the ticked results",
}


class History(Panel):
    """`result` is the one that was last opened or made by Diff. `trend` and `comparison` are the last ones' frames.

    It holds a listing of the whole store, so that a search or a sorting reads it once at most.
    """

    def __init__(self, result: Result | None = None) -> None:
        super().__init__()
        self.result: Result | None = None
        self.trend, self.comparison = trend_frame([]), comparison_frame([])
        self._opened: Callable[[Result], object] = self._show_result
        self._reopened: Callable[[Result], object] | None = None
        self._exported: Callable[[], object] | None = None
        self._picks: dict[str, Entry] = {}
        self._all: list[Entry] = []
        self._with_facts: list[Listed] | None = None
        self._found: list[Entry] = []
        self._page: list[Entry] = []
        self._order = NEWEST_FIRST
        self._detail: list[View] = []
        act = self._act
        hint = "name, model, variant, pass…"
        self._search = text_box("Search", hint, result.name if result else "", "seek", live=True)
        self._kind, self._age = menu("Kind", [("any", None)], "filter"), menu("Made", _AGES, "filter")
        for control in (self._search, self._kind, self._age):
            watched(control, act(self._filter))
        self._rows, self._pager = Rows(act(self._tick), act(self._sort), ticks=True), Pager(_PAGE, self._draw, act)
        self._status = words(classes="faint")
        actions = {"Open": self._open, "Reopen in the form": self._reopen, "Compare": self._compare}
        actions |= {"Diff": self._diff, "Trend": self._follow, "Rename or annotate": self._edit}
        actions |= {"Export": self._export, "Delete": self._ask}
        self._buttons = {name: button(name, act(action), tooltip=_NEEDS[name]) for name, action in actions.items()}
        picking = {"Pick all": self._pick_all, "Clear": self._clear}
        self._buttons |= {name: button(name, act(action), "link") for name, action in picking.items()}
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
            styled(self._rows.widget, "runs"),
            row(self._status, *(self._buttons[name] for name in picking), self._pager.widget, classes="tally"),
            row(*(self._buttons[name] for name in actions)),
            *(self._editor, self._asking, self._notice, self._pane),
        )
        self._close_forms()
        with self._reporting():
            self._picks = {each.id: each for each in history.newest(Query(id_start=result.id))} if result else {}
            self._refresh()

    @property
    def frame(self) -> pd.DataFrame:
        """All that the search and the filters admit, in the table's order."""
        return listed_frame(self._admitted(history.listed(history.newest(Query()))))

    @property
    def picked(self) -> pd.DataFrame:
        """The results that are ticked, oldest first."""
        return listed_frame(history.listed(self._chosen()))

    def _chosen(self) -> list[Entry]:
        return sorted(self._picks.values(), key=lambda entry: entry.stamp)

    def _admitted(self, rows: list[Listed]) -> list[Listed]:
        if kind := self._kind.value:
            rows = [each for each in rows if each.entry.kind == kind]
        if hours := self._age.value:
            since = stamp_of(datetime.now(UTC) - timedelta(hours=hours))
            rows = [each for each in rows if each.entry.stamp >= since]
        return in_order(matching(rows, self._search.value), self._order)

    def _find(self) -> None:
        """Every result's facts are fetched only if they are needed, since a store may have no index yet."""
        if self._with_facts is None and (self._search.value.strip() or needs_facts(self._order)):
            say(self._status, "Reading the index. Results that it lacks are added, which takes a while once.")
            self._with_facts = history.listed(self._all)
        unknown = Facts()
        rows = self._with_facts or [Listed(entry, unknown) for entry in self._all]
        self._found = [each.entry for each in self._admitted(rows)]

    def _refresh(self) -> None:
        if (entries := history.newest(Query())) != self._all:
            self._all, self._with_facts = entries, None
        offer(self._kind, [("any", None), *((kind, kind) for kind in sorted({each.kind for each in self._all}))])
        # A cell or another kernel may have renamed or deleted some.
        self._picks = {each.id: each for each in self._all if each.id in self._picks}
        self._find()
        self._list()

    def _filter(self) -> None:
        self._find()
        self._pager.start = 0
        self._draw()

    def _sort(self, title: str) -> None:
        self._order = self._order.after_click(title)
        self._filter()

    def _draw(self) -> None:
        self._close_forms()
        self._list()

    def _close_forms(self) -> None:
        """Any change closes the editor and the question, so that neither is answered for other results."""
        reveal(self._editor, False)
        reveal(self._asking, False)

    def _list(self) -> None:
        total = len(self._found)
        self._page = self._found[self._pager.fit(total)]
        ids, rows = [each.id for each in self._page], history.listed(self._page)
        table, look = history_look(rows)
        self._rows.show(table, [place for place, id in enumerate(ids) if id in self._picks], self._order.marks, look)
        found = units.counted(total, "result") if total else "No results" + " match" * bool(self._all)
        count, unseen = len(self._picks), len(self._picks.keys() - set(ids))
        picked = f"{count:,} picked" + f", {unseen:,} of them not on this page" * bool(unseen)
        say(self._status, f"{found}. {picked}." if count else f"{found}." + " Tick one or more." * bool(total))
        usable = dict.fromkeys(("Open", "Trend", "Rename or annotate"), count == 1)
        usable |= {"Reopen in the form": count == 1 and kind_named(self._chosen()[0].kind).experiment}
        usable |= {"Diff": count == 2, "Compare": count > 1, "Pick all": total > 0}
        for name, control in self._buttons.items():
            control.disabled = not usable.get(name, count > 0)
        reveal(self._buttons["Export"], self._exported)
        reveal(self._buttons["Reopen in the form"], self._reopened)
        context = found + f", {self._order}" * (total > 1)
        self._keep(View("History", context, "", [], [history_table(rows)]), *self._detail)

    def _tick(self, place: int) -> None:
        chosen = self._page[place]
        if not self._picks.pop(chosen.id, None):
            self._picks[chosen.id] = chosen
        self._draw()

    def _pick_all(self) -> None:
        self._picks = {each.id: each for each in self._found}
        self._draw()

    def _clear(self) -> None:
        self._picks = {}
        self._draw()

    def _open(self) -> None:
        self._opened(history.load(self._chosen()[0].id))

    def _reopen(self) -> None:
        if self._reopened:
            self._reopened(history.load(self._chosen()[0].id))

    def _export(self) -> None:
        if self._exported:
            self._exported()

    def _diff(self) -> None:
        self._show(None)
        self._show_result(diff(*(history.load(entry.id) for entry in self._chosen())))

    def _compare(self) -> None:
        self._show(None)
        if len(self._picks) > _MOST_COMPARED:
            raise PerflabError(f"Compare takes at most {_MOST_COMPARED} results. Tick fewer, or use Trend.")
        self._show(comparison_view(ticked := history.listed(self._chosen())))
        self.comparison = comparison_frame(ticked)

    def _follow(self) -> None:
        (entry,) = self._chosen()
        self._show(None)
        alike = history.listed(history.newest(Query(entry.name, entry.kind))[::-1])
        self.trend = trend_frame(alike)
        self._show(trend_view(entry.name, entry.kind, alike))

    def _show_result(self, result: Result) -> None:
        self._show(view_of(result), result)
        if trouble := history.why_unsaved(result.id):
            raise PerflabError(trouble)

    def _show(self, view: View | None, result: Result | None = None) -> None:
        self.result, self._detail = result, [view] if view else []
        fill(self._pane, view)
        self._close_forms()
        # A diff is new to the store.
        (self._refresh if result else self._list)()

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
        self._close_forms()
        self._refresh()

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
            self._refresh()
        self._tell(f"Deleted {units.counted(len(ids), 'result')}.")
