"""What each value's error is measured against.

That is the tensor's largest value, unless the tensor holds things of different sizes, such as logits beside a mask's
-1e9, or scores beside pixels. Then it is split into groups, and each has its own largest value. Sizes that shade into
each other are never split: a logit near zero is as uncertain as its neighbours.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

_GAP = 10
# A few values lie far below the rest by chance: k of them, g times below, about once in g to the power of k.
_BEYOND_CHANCE = math.log(1000)
# A smaller group is strays or dead channels, whose own size means nothing.
_FEWEST_VALUES, _LEAST_SHARE = 4, 0.05
_LEAST_SCALE = 1e-3
_LEAST_PIXELS, _MOST_COORDINATES = 16, 8
_MOST_GROUPS = 8
# Values this large beside nothing but zeros are a mask's.
_FILL = 1e3


@dataclass(frozen=True)
class Scales:
    """`groups` has each place's group, from the largest values down. `sizes` has each group's scale."""

    groups: Any
    sizes: tuple[float, ...]

    def spread(self, by_group: Any) -> Any:
        """From a figure for each group to one for each place."""
        return np.asarray(by_group)[self.groups] if len(self.sizes) > 1 else np.asarray(by_group)[0]


class _Split(NamedTuple):
    largest_below: float
    below: Any
    by_slices: bool


def scales_of(values: Any) -> Scales:
    """`values` are finite, with zeros in the places that don't count."""
    signed = np.abs(values) if values.dtype.kind == "c" else values
    sizes, rest = np.abs(signed), np.ones(values.shape, bool)
    top = float(sizes.max(initial=0))
    # An output of all zeros has no scale, so the difference stands as it is.
    groups, scales = np.zeros(values.shape, np.uint8), [top or 1.0]
    while top and len(scales) < _MOST_GROUPS and not (top <= 1 and signed.min() >= 0):
        if (split := max(_splits(signed, sizes, top), key=lambda each: each[::2], default=None)) is None:
            break
        rest &= split.below
        signed, sizes, top = np.where(rest, signed, 0), np.where(rest, sizes, 0), split.largest_below
        groups[rest] = len(scales)
        many = np.count_nonzero(sizes) >= max(_FEWEST_VALUES, _LEAST_SHARE * sizes.size)
        # Scattered small values of one sign are the likes of a sure answer's log-probability.
        own = many and (split.by_slices or signed.min() < 0 < signed.max())
        scales.append(max(top, min(1.0, scales[-1]) * (_LEAST_SCALE if own else 1)))
    return Scales(groups, tuple(scales))


def _splits(signed: Any, sizes: Any, top: float) -> Iterator[_Split]:
    ordered = np.sort(sizes[sizes > 0])
    if (largest := _under_a_gap(ordered, None)) is not None:
        yield _Split(largest, sizes <= largest, False)
    elif ordered[0] >= _FILL and len(ordered) < sizes.size:
        yield _Split(0.0, sizes == 0, False)
    for axis in (axis for axis, length in enumerate(sizes.shape) if length > 1):
        others = tuple(each for each in range(sizes.ndim) if each != axis)
        peaks = sizes.max(others, keepdims=True)
        if peaks.size < sizes.size:
            counts = np.count_nonzero(sizes, others).ravel()
            order = np.argsort(peaks.ravel())[np.count_nonzero(counts == 0) :]
            if (largest := _under_a_gap(peaks.ravel()[order], counts[order])) is not None:
                yield _Split(largest, peaks <= largest, True)
        # A class's number or a small coordinate can fill the gap between pixels and their scores.
        if top >= _LEAST_PIXELS and np.count_nonzero(peaks > 1) <= _MOST_COORDINATES and signed.min() > -top / _GAP:
            scores = (peaks <= 1) & (signed.min(others, keepdims=True) >= 0)
            if scores.any():
                yield _Split(float(peaks[scores].max()), scores, True)


def _under_a_gap(ascending: Any, counts: Any) -> float | None:
    """The largest size that has a gap above it. Each size stands for `counts` values, or else for one."""
    places = np.flatnonzero(ascending[1:] / _GAP >= ascending[:-1])
    below = places + 1 if counts is None else np.cumsum(counts)[places]
    real = places[below * (np.log(ascending[places + 1]) - np.log(ascending[places])) >= _BEYOND_CHANCE]
    return float(ascending[real[-1]]) if len(real) else None
