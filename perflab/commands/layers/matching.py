"""Which tensor of one model is which of the other: by name, by value, and by what each is made from."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from perflab.commands.layers.recording import Recorded

BY_NAME, BY_VALUE, BY_STRUCTURE = "name", "value", "structure"
# Fewer values than this are often equal by chance.
_FEWEST_VALUES = 8
# Distances are relative: below the first they are equal, and above the second unrelated.
_EQUAL, _RELATED = 1e-5, 0.25
_ABOUT_AS_NEAR = 1.5


class Match(NamedTuple):
    other: int
    how: str


def match(ours: Sequence[Recorded], theirs: Sequence[Recorded], known: Mapping[str, str]) -> dict[int, Match]:
    """By place. `known` pairs the names of the inputs and outputs. A pair by structure may yet prove false."""
    matcher = _Matcher(ours, theirs)
    last = {each.tensor.name: place for place, each in enumerate(ours)}
    fixed = {
        last[name]: matcher.named[other] for name, other in known.items() if name in last and other in matcher.named
    }
    for place in range(len(ours)):
        matcher.add(place, fixed.get(place))
    return matcher.matches


class _Matcher:
    def __init__(self, ours: Sequence[Recorded], theirs: Sequence[Recorded]) -> None:
        self._ours, self._theirs = ours, theirs
        self.named = {each.tensor.name: place for place, each in enumerate(theirs)}
        self.matches: dict[int, Match] = {}
        # For each of ours, all of theirs that hold its value: a cast or a view makes several.
        self._twins: dict[int, set[int]] = defaultdict(set)
        self._taken, self._paired = set[int](), set[int]()
        self._readers = defaultdict(list)
        for place, each in enumerate(theirs):
            for source in each.sources:
                self._readers[source].append(place)
        self._measure()
        self._trusts_names = self._names_agree()

    def add(self, place: int, fixed: int | None) -> None:
        own, by_value = self._ours[place], self._by_value(place)
        namesake = self.named.get(own.tensor.name) if self._trusts_names else None
        namesake = namesake if namesake is not None and self._theirs[namesake].is_float == own.is_float else None
        wired, inputs = self._wired(place), {twin for each in own.sources for twin in self._twins[each]}
        # A node that leaves its input as it is would be matched by value to that input.
        is_same = namesake is not None and (
            self._theirs[namesake].tensor.op == own.tensor.op or (namesake in wired and inputs.issuperset(by_value))
        )
        free = [each for each in wired if self._is_free(place, each)]
        if free and wired.isdisjoint(by_value) and self._value_says_little(own, inputs.issuperset(by_value), free):
            by_value = []
        if fixed is not None:
            found = Match(fixed, BY_NAME)
        elif namesake is not None and is_same:
            found = Match(namesake, BY_NAME)
        elif by_value:
            found = Match(min(by_value, key=lambda each: self._order(place, each, wired)), BY_VALUE)
        elif namesake is not None and self._theirs[namesake].shape == own.shape:
            found = Match(namesake, BY_NAME)
        elif free:
            found = Match(min(free, key=lambda each: self._order(place, each, wired)), BY_STRUCTURE)
        else:
            return
        self.matches[place] = found
        self._twins[place] = {found.other, *(by_value if found.other in by_value or not is_same else ())}
        self._taken.add(found.other)
        self._paired |= self._twins[place]

    def _value_says_little(self, own: Recorded, is_its_input: bool, free: Sequence[int]) -> bool:
        """Many tensors are all ones, and a product with one is its input. But a lone view may truly be gone."""
        if not is_its_input:
            return len(set(own.sketch)) == 1
        return len(own.sources) > 1 or any(self._theirs[each].tensor.op == own.tensor.op for each in free)

    def _measure(self) -> None:
        """The distances between all tensors of one size."""
        sizes: dict[tuple[int, bool], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, records in enumerate((self._ours, self._theirs)):
            for place, each in enumerate(records):
                sizes[math.prod(each.shape), each.is_float][side].append(place)
        self._distances: dict[int, tuple[dict[int, int], Any]] = {}
        self._nearest: dict[int, tuple[float, int]] = {}
        for (size, _), (rows, columns) in sizes.items():
            if rows and columns and size:
                a, b = (
                    np.array([side[n].sketch for n in own])
                    for side, own in ((self._ours, rows), (self._theirs, columns))
                )
                squares_a, squares_b = (a * a).sum(1)[:, None], (b * b).sum(1)
                gaps = (squares_a + squares_b - 2 * a @ b.T).clip(0) / np.maximum(squares_a, squares_b).clip(1e-300)
                distances, at = (
                    np.sqrt(gaps).clip(_EQUAL).astype(np.float32),
                    {each: n for n, each in enumerate(columns)},
                )
                self._distances |= {row: (at, distances[n]) for n, row in enumerate(rows)}
                if size >= _FEWEST_VALUES:
                    nearest = zip(distances.min(0).tolist(), (rows[n] for n in distances.argmin(0)), strict=True)
                    self._nearest |= dict(zip(columns, nearest, strict=True))

    def _distance(self, place: int, other: int) -> float:
        at, distances = self._distances.get(place, ({}, None))
        return float(distances[at[other]]) if other in at else math.inf

    def _names_agree(self) -> bool:
        """Exporters number their values, so two models may share names that mean other things."""
        pairs = [
            (at, self.named[each.tensor.name]) for at, each in enumerate(self._ours) if each.tensor.name in self.named
        ]

        def agree(place: int, other: int) -> bool:
            a, b = self._ours[place], self._theirs[other]
            return a.shape == b.shape and (a.tensor.op == b.tensor.op or self._distance(place, other) < _RELATED)

        return sum(not agree(*pair) for pair in pairs) <= max(1, 0.3 * len(pairs))

    def _by_value(self, place: int) -> list[int]:
        """The nearest of those that have nothing much nearer."""
        at, distances = self._distances.get(place, ({}, np.zeros(0)))
        others = list(at)
        near = {others[n]: float(distances[n]) for n in np.flatnonzero(distances < _RELATED)}
        near = {each: gap for each, gap in near.items() if gap <= _ABOUT_AS_NEAR * self._nearest.get(each, (0,))[0]}
        least = min(near.values(), default=0)
        return [each for each, gap in near.items() if gap <= _ABOUT_AS_NEAR * least]

    def _wired(self, place: int) -> set[int]:
        """Those that read what it reads, and no other tensor that is paired."""
        sources = {twin for each in self._ours[place].sources for twin in self._twins[each]}
        readers = {reader for each in sources for reader in self._readers[each]}
        return {
            each for each in readers if all(n in sources or n not in self._paired for n in self._theirs[each].sources)
        }

    def _is_free(self, place: int, other: int) -> bool:
        """Whether it could be this one, and no later tensor has a better claim."""
        own, theirs, (gap, claimant) = self._ours[place], self._theirs[other], self._nearest.get(other, (math.inf, 0))
        is_claimed = claimant > place and gap < min(_RELATED, self._distance(place, other) / 2)
        fits = own.shape == theirs.shape or own.tensor.op == theirs.tensor.op
        return fits and own.is_float == theirs.is_float and not is_claimed and other not in self._taken

    def _order(self, place: int, other: int, wired: set[int]) -> tuple[object, ...]:
        own, theirs = self._ours[place], self._theirs[other]
        differences = own.shape != theirs.shape, other not in wired, own.tensor.op != theirs.tensor.op
        is_named = self._trusts_names and own.tensor.name == theirs.tensor.name
        return differences[0], not is_named, *differences[1:], other in self._taken, self._distance(place, other), other
