"""What a listing says of a result, and which results a listing is to have."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from perflab.core.result import Result
from perflab.core.text import whole_text
from perflab.store.headlines import Headline, headlines_of

SHORTEST_ID = 4
_MOST_WORDS = 50


class Entry(NamedTuple):
    """A row of the store, as it lies there: what a listing doesn't show is never parsed."""

    id: str
    name: str
    kind: str
    stamp: str
    model: str
    notes: str
    headlines_json: str

    @staticmethod
    def of(result: Result) -> "Entry":
        model, notes = (whole_text(result.meta.get(key) or "") for key in ("model", "notes"))
        headlines = json.dumps(headlines_of(result))
        return Entry(result.id, result.name, result.kind, stamp_of(result.created), model, notes, headlines)

    @property
    def created(self) -> datetime:
        return datetime.fromisoformat(self.stamp)

    @property
    def headlines(self) -> list[Headline]:
        return [Headline(*each) for each in json.loads(self.headlines_json)]

    @property
    def searched(self) -> str:
        """SQLite knows letter case in ASCII alone, so the text is folded here."""
        return "\n".join([self.name, self.kind, self.model, self.notes]).casefold()


@dataclass(frozen=True)
class Query:
    """Every part that is given must hold.

    Each word of `search` must be in the name, kind, model or notes, or else be the start of the id.
    """

    name: str | None = None
    kind: str | None = None
    search: str = ""
    since: datetime | None = None
    id_start: str | None = None

    def admits(self, entry: Entry) -> bool:
        return (
            self.name in (None, entry.name)
            and self.kind in (None, entry.kind)
            and entry.id.startswith(self.id_start or "")
            and (self.since is None or entry.created >= self.since)
            and all(word in entry.searched or entry.id.startswith(_as_id(word)) for word in self._words())
        )

    def as_sql(self) -> tuple[str, list[str]]:
        """The same test as a condition, and its parameters."""
        tests = [
            ("name = ?", self.name),
            ("kind = ?", self.kind),
            ("created >= ?", self.since and stamp_of(self.since)),
            ("id >= ?", self.id_start),
            ("id < ?", self.id_start and self.id_start + "\U0010ffff"),
        ]
        given = [(test, [value]) for test, value in tests if value is not None]
        given += [("(instr(searched, ?) OR instr(id, ?) = 1)", [word, _as_id(word)]) for word in self._words()]
        parameters = [whole_text(each) for _, values in given for each in values]
        return " AND ".join(test for test, _ in given) or "1", parameters

    def _words(self) -> list[str]:
        return self.search.casefold().split()[:_MOST_WORDS]


def _as_id(word: str) -> str:
    """A short word would start some ids by chance, so it stands for one that starts none."""
    return word if len(word) >= SHORTEST_ID else " "


def stamp_of(moment: datetime) -> str:
    """Of one length and in one zone, so that the order of the texts is that of the times."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds")
