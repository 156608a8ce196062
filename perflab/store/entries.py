"""A result's row in the store, with the few numbers that stand for it, and which rows are asked for."""

import itertools
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from perflab.core.kinds import kind_named
from perflab.core.paths import whole_text
from perflab.core.result import Result, cut_short

SHORTEST_ID = 4
MOST_HEADLINES = 12
_PARTIAL = "the part that ran"
# The verdict of a time that has a profiler's overhead in it.
PROFILED = "profiled"
# That of a rewrite which gives another answer than its baseline, however fast it is.
OTHER_VALUE = "other value"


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
    def searched(self) -> str:
        """SQLite knows letter case in ASCII alone, so the text is folded here."""
        return "\n".join([self.name, self.kind, self.model, self.notes]).casefold()


@dataclass(frozen=True)
class Query:
    """Every part that is given must hold."""

    name: str | None = None
    kind: str | None = None
    since: datetime | None = None
    id_start: str | None = None

    def admits(self, entry: Entry) -> bool:
        return (
            self.name in (None, entry.name)
            and self.kind in (None, entry.kind)
            and entry.id.startswith(self.id_start or "")
            and (self.since is None or entry.created >= self.since)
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
        given = {test: whole_text(value) for test, value in tests if value is not None}
        return " AND ".join(given) or "1", list(given.values())


def stamp_of(moment: datetime) -> str:
    """Of one length and in one zone, so that the order of the texts is that of the times."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def headlines_of(result: Result) -> list[Headline]:
    return first_headlines(all_headlines(result), cut_short(result).removeprefix("was "))


def first_headlines(every: Iterable[Headline], ended: str) -> list[Headline]:
    found = (each for each in every if math.isfinite(each.value) and each.value > 0)
    if ended:
        # Under a label of its own, it is no point in the trend of whole runs.
        return [next(found, Headline("", "s", 0.0))._replace(label=_PARTIAL, verdict=ended)]
    return list(itertools.islice(found, MOST_HEADLINES))


def all_headlines(result: Result) -> Iterator[Headline]:
    """What failed is among them, with a value of 0."""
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
