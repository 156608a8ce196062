"""The table of stored results: its columns, how each is sorted, and how a row is drawn."""

import functools
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

import jinja2

from perflab.core import units
from perflab.core.paths import clipped
from perflab.render.html import templates
from perflab.render.view import Cell, Column, Table, Tone
from perflab.store.facts import Facts, Listed
from perflab.widgets.rows import OwnLook

_LONGEST_TEXT = 80
_CAVEATS = {"wrong": "wrong outputs"}
_TONES: dict[str, Tone] = {"faster": "good", "passed": "good", "same": "plain", "slower": "plain", "unclear": "plain"}
_TONES |= {"cancelled": "doubt", "warning": "doubt", "unchecked": "doubt", "caveat": "doubt"}
_NUMBER = re.compile(r"\d+")


@functools.lru_cache(maxsize=20_000)
def _naturally(text: str) -> str:
    """So that 8x128 comes before 16x128."""
    return _NUMBER.sub(lambda number: number[0].zfill(12), text.casefold())


@functools.lru_cache(maxsize=1_000)
def _short(model: str) -> str:
    """A file's name, without its folders."""
    return _brief(model if "://" in model else PureWindowsPath(model).name or model)


def _by_figure(row: Listed) -> object:
    """Times and sizes stay apart, and a figure that has a caveat takes no place among the others."""
    facts = row.facts
    return (facts.unit, facts.value) if facts.value and not facts.caveat else None


class _Column(NamedTuple):
    """`key` gives nothing for a row that goes last, whichever way the table is sorted."""

    key: Callable[[Listed], Any]
    track: str


_COLUMNS = {
    "name": _Column(lambda row: _naturally(row.entry.name), "minmax(78px, 1.5fr)"),
    "kind": _Column(lambda row: row.entry.kind, "max-content"),
    "model": _Column(lambda row: _naturally(_short(row.entry.model)), "minmax(70px, 1.25fr)"),
    "shape": _Column(lambda row: _naturally(row.facts.shape), "minmax(56px, 0.9fr)"),
    "engine": _Column(lambda row: row.facts.engine, "minmax(94px, 0.9fr)"),
    "figure": _Column(_by_figure, "minmax(70px, 0.9fr)"),
    "status": _Column(lambda row: row.facts.status.lstrip("0123456789 "), "minmax(76px, 0.9fr)"),
    "made": _Column(lambda row: row.entry.stamp, "max-content"),
}


class Order(NamedTuple):
    title: str
    descending: bool

    def after_click(self, title: str) -> "Order":
        """A second click turns the order round."""
        return Order(title, not self.descending if title == self.title else title == "made")

    @property
    def marks(self) -> dict[str, str]:
        return {self.title: "▼" if self.descending else "▲"}

    def __str__(self) -> str:
        if self.title == "made":
            return "newest first" if self.descending else "oldest first"
        return f"by {self.title}" + ", descending" * self.descending


NEWEST_FIRST = Order("made", True)


def needs_facts(order: Order) -> bool:
    return order.title not in ("name", "kind", "model", "made")


def in_order(rows: list[Listed], order: Order) -> list[Listed]:
    """`rows` are newest first, and equals stay so."""
    if order == NEWEST_FIRST:
        return rows
    key = _COLUMNS[order.title].key
    filled = sorted(filter(key, rows), key=key, reverse=order.descending)
    return filled + [row for row in rows if not key(row)]


def history_table(rows: Sequence[Listed]) -> Table:
    """As plain cells, for a static copy."""
    figures = [_figure(row.facts) for row in rows]
    texts = {
        "name": [row.entry.name for row in rows],
        "kind": [row.entry.kind for row in rows],
        "model": [_short(row.entry.model) for row in rows],
        "shape": [row.facts.shape for row in rows],
        "engine": [row.facts.engine for row in rows],
        "figure": [f"{figure} ({note})" if figure and note else figure for figure, note in figures],
        "status": [", ".join(cell.text for cell in status_cells(row.facts)) for row in rows],
        "made": [f"{row.entry.created.astimezone():%Y-%m-%d %H:%M}" for row in rows],
        "notes": [row.entry.notes for row in rows],
        "id": [row.entry.id for row in rows],
    }
    columns = (
        Column.of(title, list(map(_brief, cells)), title in ("made", "id"), title == "id")
        for title, cells in texts.items()
    )
    return Table([column for column in columns if any(cell.text for cell in column.cells)])


def history_look(rows: Sequence[Listed]) -> tuple[Table, OwnLook]:
    """For the widget. The table has only the columns' titles and the rows' names, and the look has the rest."""
    names = [_brief(row.entry.name) for row in rows]
    table = Table([Column.of(title, names, numeric=title == "figure") for title in _COLUMNS])
    return table, OwnLook([_drawn(row) for row in rows], [column.track for column in _COLUMNS.values()])


def _drawn(row: Listed) -> str:
    entry, facts = row
    made = entry.created.astimezone()
    when = f"{made:%b} {made.day}" if made.year == datetime.now().year else f"{made:%Y-%m-%d}"
    texts = {"name": _brief(entry.name), "notes": _brief(entry.notes), "model": _short(entry.model), "when": when}
    figure, note = _figure(facts)
    return _template().render(entry=entry, facts=facts, figure=figure, note=note, status=status_cells(facts), **texts)


@functools.cache
def _template() -> jinja2.Template:
    return (
        templates().overlay(loader=jinja2.PackageLoader("perflab.widgets"), cache_size=10).get_template("history.html")
    )


def status_cells(facts: Facts) -> list[Cell]:
    words = [*filter(None, facts.status.split(", ")), *["warning"] * bool(facts.doubts)]
    return [Cell(word, _TONES.get(word.rpartition(" ")[2], "bad")) for word in words]


def amount(value: float, unit: str) -> str:
    return units.seconds(value) if unit == "s" else units.size(value)


def _figure(facts: Facts) -> tuple[str, str]:
    """The first headline, and what it is of or why it is no plain figure."""
    if not facts.value:
        return "", ""
    return amount(facts.value, facts.unit), _CAVEATS.get(facts.caveat, facts.caveat) or facts.label


def _brief(text: str) -> str:
    return clipped(" ".join(text.split()), _LONGEST_TEXT)
