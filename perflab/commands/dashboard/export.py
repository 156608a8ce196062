"""The Export view."""

import os
import warnings
from collections.abc import Callable

import ipywidgets as w
import pandas as pd

from perflab.commands.dashboard.history_table import history_table
from perflab.core import units
from perflab.core.errors import PerflabError, PerflabWarning
from perflab.core.files import as_path
from perflab.core.paths import without_home
from perflab.core.result import Result
from perflab.render.view import View
from perflab.reports.export import export as write
from perflab.store.entries import Entry
from perflab.store.facts import Listed, listed_frame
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

_FORMATS = {".html": "HTML", ".md": "Markdown", ".pdf": "PDF", ".tex": "LaTeX", ".xlsx": "Excel", ".csv": "CSV"}
_FORMATS |= {".parquet": "Parquet", ".json": "JSON"}
_GIVEN = "this result"
_MOST_LISTED = 8
_MOST_RESULTS = 1_000

Choices = dict[str, list[Entry]]


class Export(Panel):
    """`choices` gives what there is to export, by a title, the likeliest first. `given` need not be stored."""

    def __init__(self, choices: Callable[[], Choices] = dict, given: Result | None = None) -> None:
        super().__init__()
        self._choices, self._given = choices, given
        self._offered: Choices = {}
        self._likeliest: object = None
        act = self._act
        self._what = watched(menu("Results", classes="full"), act(self._draw))
        self._file = watched(text_box("File", value="report.html", classes="wide"), act(self._follow_file))
        formats = [(f"{name} ({suffix})", suffix) for suffix, name in _FORMATS.items()]
        self._format = watched(menu("Format", formats), act(self._follow_format))
        self._title = text_box("Title", "optional", classes="full")
        notes = w.Textarea(description="Notes", placeholder="optional", rows=3, continuous_update=False)
        self._notes = styled(notes, "field full")
        self._question = words()
        answers = button("Replace", act(self._replace), "danger"), button("Keep it", act(self._draw))
        self._asking = row(self._question, *answers, classes="notice bad")
        reveal(self._asking, False)
        self._pane = w.HTML()
        form = w.VBox([self._what, row(self._file, self._format), self._title, self._notes])
        writing = row(button("Write the file", act(self._ask), "main"))
        self._lay_out(styled(form, "stack form"), writing, self._asking, self._notice, self._pane)
        with self._reporting():
            self._refresh()

    @property
    def frame(self) -> pd.DataFrame:
        """The results that would be written."""
        return listed_frame(self._listed(self._choice()))

    def _choice(self) -> list[Entry]:
        return self._offered.get(self._what.value, [])

    def _listed(self, entries: list[Entry]) -> list[Listed]:
        return [Listed.of(self._given)] if self._what.value == _GIVEN and self._given else history.listed(entries)

    def _refresh(self, likeliest: bool = False) -> None:
        """The user's own choice lasts until something else is the likeliest, as when other results are ticked."""
        self._offer()
        first = next(((title, [each.id for each in entries]) for title, entries in self._offered.items()), None)
        if first and (likeliest or first != self._likeliest):
            self._what.index = 0
        self._likeliest = first
        self._draw()

    def _offer(self) -> None:
        here = [entry for entry in history.entries() if history.is_from_here(entry.id)]
        given = [Entry.of(self._given)] if self._given else []
        choices = {_GIVEN: given, **self._choices(), "all from this kernel": here}
        self._offered = {title: entries for title, entries in choices.items() if entries}
        offer(self._what, [(f"{title} ({len(entries):,})", title) for title, entries in self._offered.items()])

    def _draw(self) -> None:
        reveal(self._asking, False)
        entries = self._choice()
        context = units.counted(len(entries), "result") + f", the first {_MOST_LISTED}" * (len(entries) > _MOST_LISTED)
        view = View("To export", context, "", [], [history_table(self._listed(entries[:_MOST_LISTED]))])
        fill(self._pane, view)
        self._keep(view)

    def _follow_format(self) -> None:
        reveal(self._asking, False)
        if self._format.value:
            stem, suffix = os.path.splitext(name := self._file.value.strip())
            self._file.value = ((stem if suffix[1:].isalpha() else name) or "report") + self._format.value

    def _follow_file(self) -> None:
        reveal(self._asking, False)
        suffix = os.path.splitext(self._file.value.strip())[1].lower()
        self._format.value = suffix if suffix in _FORMATS else None

    def _ask(self) -> None:
        asked = self._what.value
        self._offer()
        self._draw()
        if asked and self._what.value != asked:
            raise PerflabError(f"Nothing was written, since there is no longer any result under {asked!r}.")
        if not (count := len(self._choice())):
            raise PerflabError("There is nothing to export. Run an experiment, or tick results in the history.")
        if count > _MOST_RESULTS:
            raise PerflabError(f"This view writes at most {_MOST_RESULTS:,} results at once. Pick fewer.")
        if not os.path.isfile(as_path(self._file.value.strip(), "file to write")):
            return self._write()
        say(self._question, f"{self._file.value.strip()!r} exists already.")
        reveal(self._asking, True)

    def _replace(self) -> None:
        # A click that crossed with a change of the file's name is no answer.
        if is_revealed(self._asking):
            self._write()

    def _write(self) -> None:
        reveal(self._asking, False)
        self._tell("Writing…")
        held = {self._given.id: self._given} if self._given else {}
        results = [held.get(entry.id) or history.load(entry.id) for entry in self._choice()]
        title, notes = (each.value.strip() or None for each in (self._title, self._notes))
        with warnings.catch_warnings(record=True, action="always", category=PerflabWarning) as caught:
            path = write(self._file.value.strip(), results, title, notes, tell=lambda path, results: None)
        advice = "".join(f" {each.message}" for each in caught if each.category is PerflabWarning)
        size = units.size(path.stat().st_size)
        self._tell(f"Wrote {units.counted(len(results), 'result')} to {without_home(str(path))} ({size}).{advice}")
