"""A page of stored results, as a table to read."""

from collections import Counter
from collections.abc import Sequence

from perflab.core import units
from perflab.core.paths import clipped
from perflab.render.view import Column, Table
from perflab.store.entries import Entry

_LONGEST_TEXT = 80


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
