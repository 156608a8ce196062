"""The few numbers that stand for a result in a listing and in a trend, so that neither has to open its tables."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from perflab.core.kinds import kind_named
from perflab.core.result import Result

MOST_HEADLINES = 12


class Headline(NamedTuple):
    """`unit` is `s` or `bytes`. `low` and `high` are the ends of a 95% interval, where there is one."""

    label: str
    unit: str
    value: float
    low: float | None = None
    high: float | None = None
    verdict: str = ""


def headlines_of(result: Result) -> list[Headline]:
    found = (each for each in _candidates(result) if math.isfinite(each.value) and each.value > 0)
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
