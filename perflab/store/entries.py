"""What a listing says of a result, with the few numbers that stand for it, and which results a listing has."""

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import pandas as pd

from perflab.core.frames import TEXT
from perflab.core.kinds import kind_named
from perflab.core.paths import whole_text
from perflab.core.result import Result, cut_short

SHORTEST_ID = 4
_MOST_WORDS = 50
MOST_HEADLINES = 12
_PARTIAL = "the part that ran"
_TIME = "datetime64[us, UTC]"


class Headline(NamedTuple):
    """`unit` is `s` or `bytes`. `low` and `high` are the ends of a 95% interval, where there is one."""

    label: str
    unit: str
    value: float
    low: float | None = None
    high: float | None = None
    verdict: str = ""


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
    def ended(self) -> str:
        """Such as `interrupted`, for code that didn't run to its end."""
        return self.headlines[0].verdict if self.headlines_json.startswith(f'[["{_PARTIAL}"') else ""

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


def headlines_of(result: Result) -> list[Headline]:
    found = (each for each in _candidates(result) if math.isfinite(each.value) and each.value > 0)
    if ending := cut_short(result):
        # Under a label of its own, it is no point in the trend of whole runs.
        return [next(found, Headline("", "s", 0.0))._replace(label=_PARTIAL, verdict=ending.removeprefix("was "))]
    return list(itertools.islice(found, MOST_HEADLINES))


def _candidates(result: Result) -> Iterator[Headline]:
    kind, frame = kind_named(result.kind), result.frame
    yield from kind.load(kind.headlines)(result) if kind.headlines else ()
    for label, column in kind.sums.items():
        if column in frame:
            yield Headline(label, "bytes" if column.endswith("bytes") else "s", finite(frame[column].sum()) or 0.0)


def finite(value: object) -> float | None:
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None


def entries_frame(entries: Sequence[Entry]) -> pd.DataFrame:
    kinds = {"id": TEXT, "name": TEXT, "kind": TEXT, "created": _TIME, "model": TEXT, "notes": TEXT, "ended": TEXT}
    rows = [(each.id, each.name, each.kind, each.created, each.model, each.notes, each.ended) for each in entries]
    return pd.DataFrame(rows, columns=list(kinds)).astype(kinds)


def trend_frame(entries: Sequence[Entry]) -> pd.DataFrame:
    """A row for each headline of each result. Times are in `value_s`, and sizes in `value_bytes`."""
    rows = [(entry.id, entry.created, *each) for entry in entries for each in entry.headlines]
    table = pd.DataFrame(rows, columns=["id", "created", *Headline._fields])
    value, timed = table["value"].astype(float), table["unit"] == "s"
    return (
        table[["id", "created", "label"]]
        .astype({"id": TEXT, "created": _TIME, "label": TEXT})
        .assign(
            value_s=value.where(timed),
            low_s=table["low"].astype(float),
            high_s=table["high"].astype(float),
            value_bytes=value.where(~timed),
            verdict=table["verdict"].astype(TEXT),
        )
    )
