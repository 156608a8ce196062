"""The error at each pair of tensors, and where it starts. A difference counts only if it lasts to an output."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from perflab.accuracy.comparator import Comparator
from perflab.accuracy.metrics.squared import SquaredError
from perflab.accuracy.padding import Padding
from perflab.accuracy.rounding import EXACT_TOLERANCE, PRECISIONS
from perflab.commands.layers.matching import BY_NAME, Match, match
from perflab.commands.layers.recording import Recorded

_JUMP = 10
# An error that ends below this, or no higher than twice what came in, has healed.
_NOISE = EXACT_TOLERANCE / 10


class Pair(NamedTuple):
    """The `upstream` errors are the largest of the nearest pairs before it. One that `lasts` reaches an output.

    Where both nodes are `alike`, and read the same tensors, they only hand on an error that came in.
    """

    other: int
    how: str
    error: float
    rms: float
    upstream: float = 0.0
    upstream_rms: float = 0.0
    lasts: bool = False
    alike: bool = False

    @property
    def added(self) -> float:
        """Independent errors add up in their squares."""
        counts = self.lasts and not self.alike and math.isfinite(self.upstream_rms)
        return math.sqrt(max(0.0, self.rms**2 - self.upstream_rms**2)) if counts else 0.0


@dataclass(frozen=True)
class Side:
    records: Sequence[Recorded]
    outputs: Collection[str]

    def carried(self, levels: Mapping[int, float]) -> list[float]:
        """For each tensor, the highest level that lasts to some output. One with no level hands on any."""
        last = {each.tensor.name: place for place, each in enumerate(self.records)}
        ends, carried = {last[name] for name in self.outputs if name in last}, [0.0] * len(self.records)
        for place in reversed(range(len(self.records))):
            carried[place] = min(levels.get(place, math.inf), math.inf if place in ends else carried[place])
            for source in self.records[place].sources:
                carried[source] = max(carried[source], carried[place])
        return carried

    def first_odd(self) -> tuple[Recorded, bool] | None:
        """The first with a NaN or an infinity, and whether that reaches an output. A mask's doesn't, so it is last."""
        carried = self.carried(
            {
                at: float(bool(each.odd))
                for at, each in enumerate(self.records)
                if each.is_float or each.tensor.op == "Shape"
            }
        )
        odd = [(each, carried[at] > 0) for at, each in enumerate(self.records) if each.odd]
        return min(odd, key=lambda pair: not pair[1], default=None)


def compare(ours: Side, theirs: Side, known: Mapping[str, str], padding: Padding) -> dict[int, Pair]:
    """By our place. A pair whose difference heals was false, unless the names say otherwise, and is left out."""
    matches = match(ours.records, theirs.records, known)
    measured = {
        at: _measure(ours.records[at], theirs.records[each.other], each, padding) for at, each in matches.items()
    }
    carried = ours.carried({at: each.error for at, each in measured.items() if ours.records[at].is_float})
    pairs, handed_on = dict[int, Pair](), list[tuple[float, float]]()
    for place, each in enumerate(ours.records):
        before = (max((handed_on[source][n] for source in each.sources), default=0.0) for n in (0, 1))
        handed_on.append(upstream := (next(before), next(before)))
        if (pair := measured.get(place)) is None:
            continue
        is_false = pair.error > max(EXACT_TOLERANCE, _JUMP * upstream[0]) and carried[place] <= max(
            _NOISE, 2 * upstream[0]
        )
        if not is_false or pair.how == BY_NAME:
            pairs[place] = pair._replace(
                upstream=upstream[0], upstream_rms=upstream[1], lasts=not is_false and carried[place] > 0
            )
        if not is_false and (each.is_float or pair.error):
            handed_on[place] = pair.error, pair.rms
    alike = {place for place in pairs if _are_alike(ours.records[place], theirs.records[pairs[place].other], pairs)}
    # With one graph on two engines, any node may be the one that computes otherwise.
    if any(pair.error > EXACT_TOLERANCE for place, pair in pairs.items() if place not in alike):
        pairs |= {place: pairs[place]._replace(alike=True) for place in alike}
    return pairs


def _are_alike(own: Recorded, other: Recorded, pairs: Mapping[int, Pair]) -> bool:
    sources = {pairs[each].other for each in own.sources if each in pairs}
    return 0 != own.tensor.digest == other.tensor.digest and own.dtype == other.dtype and sources == set(other.sources)


def _measure(own: Recorded, other: Recorded, found: Match, padding: Padding) -> Pair:
    ours, theirs = own.load(), other.load()
    if ours.size == theirs.size and found.how != BY_NAME:
        theirs = theirs.reshape(ours.shape)
    if ours.shape == theirs.shape and ours.tobytes() == theirs.tobytes():
        return Pair(*found, 0.0, 0.0)
    comparator = Comparator({"": ours}, padding=padding)
    error = comparator.compare_one("", theirs).error
    if math.isnan(error) or math.isinf(error) or not own.is_float:
        return Pair(*found, error := 0.0 if math.isnan(error) else error, error)
    return Pair(*found, error, math.sqrt(SquaredError().errors(comparator.pair({"": theirs}), [""])[""][0]))


def first_divergence(
    pairs: Mapping[int, Pair], precision: str, tolerance: float | None, outputs_differ: bool
) -> int | None:
    """The first leap beyond what this precision's rounding explains. If there is none, the first over the tolerance."""
    usual = PRECISIONS[precision]
    limit = usual.tolerance if tolerance is None else tolerance
    leap = limit if tolerance is not None else max(limit, _JUMP * usual.step)
    lasting = {place: pair for place, pair in pairs.items() if pair.lasts}
    leaps = (place for place, pair in lasting.items() if pair.error > max(leap, _JUMP * pair.upstream))
    # int8 has no rounding so fine that it would go unremarked.
    limit = EXACT_TOLERANCE if precision == "int8" and tolerance is None else limit
    over = (place for place, pair in lasting.items() if pair.error > limit and (outputs_differ or precision == "int8"))
    first_leap, first_over = next(leaps, None), next(over, None)
    return first_over if first_leap is None else first_leap


def gap_before(place: int, records: Sequence[Recorded], pairs: Mapping[int, Pair]) -> list[int]:
    """The tensors with no counterpart that lie between this one and the last that have one."""
    gap = set(records[place].sources)
    for at in reversed(range(place)):
        if at in gap and at not in pairs and records[at].is_float:
            gap.update(records[at].sources)
        else:
            gap.discard(at)
    return sorted(gap)


def only_hands_on(own: Recorded, other: Recorded) -> bool:
    """Whether the nodes are the same, but that the second may read a constant in the place of a tensor."""
    is_frozen = own.tensor.op == other.tensor.op and len(other.sources) < len(own.sources)
    return own.tensor.digest != 0 and (own.tensor.digest == other.tensor.digest or is_frozen)
