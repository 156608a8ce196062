"""A profile: its flame graph, and its functions to sort and filter, with the callers, callees and source of each."""

import inspect
import itertools
import os
import re
import sys
import tokenize
from dataclasses import replace
from typing import Any

import ipywidgets as w
import pandas as pd

from perflab.commands.profile.view import heated_sources, shares
from perflab.core.frames import TEXT
from perflab.core.notebook import current_shell
from perflab.core.result import Result
from perflab.profiling.profile import Profile, label, place
from perflab.profiling.tables import KEY
from perflab.render.view import Cell, Column, Interactive, Table, View
from perflab.render.views import view_of
from perflab.store.history import history
from perflab.widgets.charts import fill
from perflab.widgets.controls import markup, menu, row, text_box, watched, words
from perflab.widgets.headline import headline
from perflab.widgets.panel import Panel
from perflab.widgets.rows import SortedRows

_KEYS = {"function": "label", "where": "place", "self time": "own", "own memory": "own", "share": "share"}
_KEYS |= {"with callees": "total", "in these calls": "total", "calls": "calls"}
_OURS = ["label", "place", "own", "total"]
_MOST_LINES = 60
_LONGEST_LINE = 140
_LARGEST_FILE_BYTES = 5_000_000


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
        self._chosen, self._pane, flame = w.HTML(), w.HTML(), w.HTML()
        self._flame = [block for block in self._view.blocks if isinstance(block, Interactive)]
        sides = [
            w.VBox([words(title, "label"), rows.widget])
            for title, rows in (("Callers", self._callers), ("Callees", self._callees))
        ]
        self._lay_out(
            *(headline(self._view), flame),
            row(self._search, self._package),
            *(self._functions.widget, self._notice, self._chosen),
            *(row(*sides, classes="pair"), self._pane),
        )
        self._functions.drawn = self._update_twin
        with self._reporting():
            fill(flame, View("", "", "", [], [*self._flame]))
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
        self._keep(replace(self._view, blocks=[*self._flame, self._functions.rows.table, *self._source]))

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


def function_source(result: Result, function: Any) -> Table:
    profile = Profile.of(result)
    # Samples have only the lines that they saw.
    if (lines := profile.tables.get("lines")) is not None and result.meta["options"]["mode"] != "sample":
        own = lines[(lines["file"] == function.file) & (lines["first_line"] == function.line)]
        if len(own := own[own["function"] == function.function]):
            return heated_sources(Profile(profile.tables | {"lines": own}, profile.unit), None, _MOST_LINES)[0]
    block = _block(_lines(result, function.file), function) if function.line else []
    if not (block := block or function.source.splitlines()):
        cause = "it is not here, or has changed since" if function.line else "this is not Python code"
        return Table([], "Source", f"There is none to show: {cause}.", folded=False)
    shown = [text.rstrip().expandtabs()[:_LONGEST_LINE] for text in block[:_MOST_LINES]]
    margin = min((len(text) - len(text.lstrip()) for text in shown if text), default=0)
    columns = [
        Column.of("line", [str(function.line + at) for at in range(len(shown))]),
        Column("source", [Cell(text[margin:], heat=0) for text in shown], numeric=False, code=True),
    ]
    more = f"{len(block) - len(shown):,} more lines are not shown. " * (len(block) > len(shown))
    return Table(columns, f"Source of {place(function)}", f"{more}`view lines` has the time by line.", folded=False)


def _lines(result: Result, file: str) -> list[str]:
    if cell := re.fullmatch(r"Cell (\d+)", file):
        # Another kernel's cell of that number is other code.
        ours = (shell := current_shell()) and history.is_from_here(result.id) and "machine" in result.meta
        cells = shell.history_manager.input_hist_raw if ours else []
        return f"{cells[int(cell[1])]}\n".splitlines(keepends=True) if int(cell[1]) < len(cells) else []
    for root in ("", *sys.path, os.path.expanduser("~")):
        path = os.path.join(root, file)
        try:
            if file.endswith(".py") and os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_FILE_BYTES:
                with tokenize.open(path) as source:
                    return source.readlines()
        except (OSError, SyntaxError, ValueError):
            continue
    return []


def _block(lines: list[str], function: Any) -> list[str]:
    """The function's lines, if it still starts where the profile says."""
    rest, name = lines[function.line - 1 :], function.function
    if name == "<module>":
        return [] if function.source else rest
    if name.startswith("<"):
        return rest[:1] if re.search(r"\b(lambda|for)\b|[(\[{]", "".join(rest[:1])) else []
    try:
        block = list(inspect.getblock(rest))
    except (SyntaxError, tokenize.TokenError):
        return []
    head = itertools.dropwhile(lambda text: not re.match(r"\s*(async\s+def|def|class)\s", text), block)
    starts = block and re.match(r"\s*(@|async\s|def\s|class\s)", block[0])
    return block if starts and re.search(rf"\b(def|class)\s+{re.escape(name)}\b", next(head, "")) else []
