"""Results' figures in series. Within one, shapes, settings and machine are the same, so a change means something."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from perflab.commands.shared.generation_view import PHASES
from perflab.store.circumstances import Circumstances, unlikenesses
from perflab.store.entries import Headline
from perflab.store.facts import FAULTS, Listed

# A figure is tried against so many of its label's latest series. Each result of an unnamed processor starts one.
_MOST_TRIED = 30
_MOST_NAMED = 3


class Point(NamedTuple):
    row: Listed
    headline: Headline


@dataclass(eq=False)
class Series:
    """`number` counts the series of one label, from 1. `apart` says how it differs from the one before."""

    label: str
    number: int
    circumstances: Circumstances
    apart: list[str]
    points: list[Point] = field(default_factory=list)


def is_sound(point: Point) -> bool:
    """Whether it is of a whole run whose outputs were right."""
    return not point.row.facts.ended and point.headline.verdict not in FAULTS


def points_of(rows: Sequence[Listed]) -> list[Point]:
    return [Point(row, headline) for row in rows for headline in row.facts.headlines if headline.value]


def in_series(points: Sequence[Point], by_label: bool = True) -> list[Series]:
    """In the order of their first points. Without `by_label`, names don't keep figures apart."""
    found: list[Series] = []
    labelled: dict[tuple[str, str, str], list[Series]] = {}
    known: dict[tuple[object, ...], Series] = {}
    for point in points:
        (entry, facts), headline = point
        name = entry.kind, headline.unit, headline.label if by_label else _phase(headline.label)
        if (key := (*name, headline.label, facts.circumstances_json)) not in known:
            own, earlier = _circumstances(point), labelled.setdefault(name, [])
            alike = (each for each in earlier[: -_MOST_TRIED - 1 : -1] if not unlikenesses(each.circumstances, own))
            if (series := next(alike, None)) is None:
                apart = unlikenesses(earlier[-1].circumstances, own)[:_MOST_NAMED] if earlier else []
                earlier.append(series := Series(headline.label, len(earlier) + 1, own, apart))
                found.append(series)
            known[key] = series
        known[key].points.append(point)
    return found


def why_apart(series: Sequence[Series]) -> str:
    """As in `the shapes (1x8 → 1x128) and the machine (cores 2 → 8)`, or nothing."""
    clauses = list(dict.fromkeys(clause for each in series for clause in each.apart))
    more = [f"{len(clauses) - _MOST_NAMED:,} more"] * (len(clauses) > _MOST_NAMED)
    return " and ".join(clauses[:_MOST_NAMED] + more)


def variant_of(point: Point) -> str:
    return point.headline.label.removesuffix(_phase(point.headline.label))


def _phase(label: str) -> str:
    """A language model's variant has a figure for each."""
    return next((phase for phase in PHASES if label.endswith(phase)), "")


def _circumstances(point: Point) -> Circumstances:
    """Another variant's settings don't bear on this one's figure, nor does the machine bear on a size."""
    whole = point.row.facts.circumstances
    own = {name: each for name, each in whole.variants.items() if name == variant_of(point)}
    changed = functools.partial(msgspec.structs.replace, whole, variants=own or whole.variants)
    return changed() if point.headline.unit == "s" else changed(machine={}, origin="")
