"""The arithmetic of `max_error`: how far one tensor is from the reference's, and how much of that rounding explains."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from perflab.accuracy.comparison import Comparison
from perflab.accuracy.padding import MASKED
from perflab.accuracy.rounding import EXACT_TOLERANCE, ROUNDING_OF_ONE, times_the_rounding
from perflab.accuracy.tensors import Tensor

# A label that differs for no reason is never within the default tolerance, however many others agree.
LEAST_LABEL_ERROR = 1e-3
# The default limit is this many times what the trials moved the output by.
NOISE_MARGIN = 2
# The same for the mean error, which varies far less.
_MEAN_MARGIN = 1.5
# A value that the trials move by this share of its scale is noise, and so is a group most of which they move less far.
UNSTABLE, _UNSTABLE_GROUP = 0.25, 0.1
_UNSTABLE_MARGIN = 4
_ROUNDINGS_UNMEASURED = 32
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
class Limit:
    """With `follows_noise`, the limit is raised to what rounding does to the reference itself."""

    tolerance: float = EXACT_TOLERANCE
    follows_noise: bool = True

    @property
    def excuses_noise(self) -> bool:
        """Whether ties, and values that are all noise, are let pass. A stricter tolerance asks for the same bits."""
        return self.tolerance >= EXACT_TOLERANCE


def limit_of(options: Mapping[str, Any]) -> Limit:
    """From a stored result's options. Those that don't say `follows_noise` do so if the tolerance was the default."""
    if (tolerance := options.get("tolerance")) is None or options.get("metric"):
        return Limit()
    return Limit(float(tolerance), bool(options.get("follows_noise", tolerance == EXACT_TOLERANCE)))


@dataclass(frozen=True)
class Scales:
    """`groups` has each place's group, from the largest values down. `sizes` has each group's scale."""

    groups: Any
    sizes: tuple[float, ...]

    def spread(self, by_group: Any) -> Any:
        """From a figure for each group to one for each place."""
        return np.asarray(by_group)[self.groups] if len(self.sizes) > 1 else np.asarray(by_group)[0]


@dataclass(frozen=True)
class Expected:
    """One output of the reference. `title` is how messages call it, and `ignored` is true where it doesn't count."""

    title: str
    tensor: Tensor
    ignored: Any = None

    @functools.cached_property
    def scales(self) -> Scales:
        return scales_of(self.counted(self.tensor))

    def counted(self, tensor: Tensor) -> Any:
        """Its numbers, with zeros where they are not finite or don't count."""
        numbers = tensor.numbers
        return np.where(
            np.isfinite(numbers) if self.ignored is None else np.isfinite(numbers) & ~self.ignored, numbers, 0
        )

    def compare(self, found: Tensor, limit: Limit, trials: Sequence[Tensor] | None) -> Comparison:
        """`trials` are the reference's outputs with its numbers perturbed. None says that none can be had."""
        own = self.tensor
        alike = [each for each in trials or () if not own.unlike(each)]
        if how := own.unlike(found):
            if limit.excuses_noise and any(not found.unlike(each) for each in trials or ()):
                return Comparison(gaps=(f"rounding alone changes the shape of {self.title}",))
            return Comparison(math.inf, limit.tolerance, f"{self.title} differs {how}")
        if not (unequal := self._unequal(found)).any():
            return Comparison(0.0, limit.tolerance)
        if own.holds_labels or found.array.dtype.kind in "OUSMm":
            return self._labels(unequal, limit, alike)
        if (odd := unequal & ~(np.isfinite(own.numbers) & np.isfinite(found.numbers))).any():
            return Comparison(
                math.inf, limit.tolerance, f"{self.title} differs where one side is not finite, {self._where(odd, odd)}"
            )
        return self._numbers(found, limit, alike if trials is not None else None)

    def is_near(self, found: Tensor, other: Tensor, trials: Sequence[Tensor]) -> bool:
        """Whether the two are, on average, no further apart than the trials are from the reference."""
        if self.tensor.unlike(other):
            return False
        ours, alike = self.counted(self.tensor), (each for each in trials if not self.tensor.unlike(each))
        usual = max(np.abs(self.counted(each) - ours).mean() for each in alike)
        return bool(np.abs(self.counted(found) - self.counted(other)).mean() <= usual)

    def _unequal(self, other: Tensor) -> Any:
        ours, theirs = self.tensor.array, other.array
        if "V" in (ours.dtype.kind, theirs.dtype.kind):
            ours, theirs = self.tensor.numbers, other.numbers
        unequal = np.asarray((ours != theirs) & ((ours == ours) | (theirs == theirs)))
        return unequal if self.ignored is None else unequal & ~self.ignored

    def _labels(self, unequal: Any, limit: Limit, trials: Sequence[Tensor]) -> Comparison:
        """The error is the share of labels that differ, ties apart. A tie is a label that the trials change too."""
        ties = np.zeros(unequal.shape, bool)
        for each in trials if limit.excuses_noise else ():
            ties |= self._unequal(each)
        wrong, tied = unequal & ~ties, int(np.count_nonzero(ties))
        error = int(np.count_nonzero(wrong)) / self._places
        # Where there are many ties, the trials miss a few.
        if np.count_nonzero(wrong) > tied // 2:
            error = max(error, LEAST_LABEL_ERROR)
        most = max(limit.tolerance, tied // 2 / self._places * limit.follows_noise)
        if error > most:
            return Comparison(
                error, most, f"{self.title} differs" + f" {self._where(wrong, wrong)}" * (self._places > 1)
            )
        all_ties = tied > UNSTABLE * self._places
        return Comparison(error, most, gaps=(f"rounding alone changes the labels in {self.title}",) * all_ties)

    def _numbers(self, found: Tensor, limit: Limit, trials: Sequence[Tensor] | None) -> Comparison:
        ours, theirs, scales = self.counted(self.tensor), self.counted(found), self.scales
        scale, distance = scales.spread(scales.sizes), np.abs(theirs - ours)
        errors = np.asarray(distance / scale)
        if self.tensor.array.dtype.kind == "f" and max(scales.sizes) > 1 / LEAST_LABEL_ERROR:
            errors = np.where(self._whole(ours, theirs), np.maximum(errors, LEAST_LABEL_ERROR), errors)
        limits, gaps = np.full(errors.shape, limit.tolerance), tuple[str, ...]()
        if limit.excuses_noise and (errors > limits).any():
            rounding, noise = self._rounding(ours, found, trials)
            if limit.follows_noise:
                limits = np.maximum(limits, NOISE_MARGIN * noise)
            errors = np.where((errors > limit.tolerance) & (distance <= rounding), 0, errors)
            if np.all((rounding >= UNSTABLE * scale) | (False if self.ignored is None else self.ignored)):
                gaps = (f"{self.title} is within rounding of zero, or rounding changes it entirely",)
        over = errors > limits
        worst = np.argmax(np.where(over, errors, 0) if over.any() else errors)
        error, most = float(errors.flat[worst]), float(limits.flat[worst])
        if not over.any():
            noisy = error > limit.tolerance and not gaps and trials
            return Comparison(error, most, self._throughout(found, trials or (), errors) if noisy else "", gaps)
        how = f"by {error:.2g}, over the limit of {most:.2g}, {self._where(over, np.where(over, errors, 0))}"
        return Comparison(error, most, f"{self.title} differs {how}")

    def _throughout(self, found: Tensor, trials: Sequence[Tensor], errors: Any) -> str:
        """The mismatch, if no value is further off than rounding can take it, but all together are."""
        scale, counts = self.scales.spread(self.scales.sizes), ... if self.ignored is None else ~self.ignored
        ours, theirs, *others = (
            np.ravel((self.counted(each) / scale)[counts]) for each in (self.tensor, found, *trials)
        )
        if (times := times_the_rounding(ours, others, theirs)) <= _MEAN_MARGIN:
            return ""
        place = self.tensor.place(tuple(map(int, np.unravel_index(np.argmax(errors), errors.shape))))
        return (
            f"{self.title} differs throughout its {self._places:,} places, by {times:.2g} times what rounding does to "
            f"it, and most, by {errors.max():.2g}, at {place}"
        )

    def _whole(self, ours: Any, theirs: Any) -> Any:
        """Where both sides hold whole numbers that differ, in a type that has room for fractions: ids as floats."""
        if theirs.dtype.kind == "c":
            return False
        roomy = np.abs(ours) * np.finfo(self.tensor.array.dtype).eps <= 2.0**-5
        return roomy & (ours != theirs) & (ours == np.rint(ours)) & (theirs == np.rint(theirs))

    def _rounding(self, ours: Any, found: Tensor, trials: Sequence[Tensor] | None) -> tuple[Any, Any]:
        """For each place: the distance that is no error at all, and the error that the trials gave its group."""
        scales = self.scales
        if trials is None:
            kinds = [each.array.dtype for each in (self.tensor, found) if each.array.dtype.kind in "fc"]
            step = max(np.finfo(each).eps for each in kinds or [np.float32])
            largest = np.abs(np.where(ours.real <= MASKED, 0, ours)).max(initial=1)
            return np.asarray(min(_ROUNDINGS_UNMEASURED * step, EXACT_TOLERANCE) * largest), 0.0
        moved = np.zeros(ours.shape)
        for each in trials:
            moved = np.maximum(moved, np.where(np.isfinite(each.numbers), np.abs(self.counted(each) - ours), 0))
        floors, noises = [], []
        for group, size in enumerate(scales.sizes):
            own = (scales.groups == group) & (True if self.ignored is None else ~self.ignored)
            moves, values = moved[own], ours[own].real
            usual = float(np.quantile(moves, 0.9)) if len(moves) else 0.0
            unstable = usual >= _UNSTABLE_GROUP * size
            near_zero = size <= 1 and (unstable or (values >= 0).all() or (values <= 0).all())
            floors.append(max(ROUNDING_OF_ONE * near_zero, _UNSTABLE_MARGIN * usual * unstable))
            noises.append(0.0 if unstable else float(moves[moves < UNSTABLE * size].max(initial=0)) / size)
        jumps = np.where(moved >= UNSTABLE * scales.spread(scales.sizes), _UNSTABLE_MARGIN * moved, 0)
        return np.maximum(scales.spread(floors), jumps), scales.spread(noises)

    @property
    def _places(self) -> int:
        return int(self.tensor.array.size - (0 if self.ignored is None else np.count_nonzero(self.ignored)))

    def _where(self, places: Any, errors: Any) -> str:
        """The values themselves are left out: they may be the user's data, and findings go into reports."""
        if self._places == 1:
            return "in its one value"
        count, index = np.count_nonzero(places), np.unravel_index(np.argmax(errors), places.shape)
        which = "at" if count == 1 else "first at" if errors.dtype == bool else "most at"
        return f"in {count:,} of {self._places:,} places, {which} {self.tensor.place(tuple(map(int, index)))}"


class _Split(NamedTuple):
    largest_below: float
    below: Any
    by_slices: bool


def scales_of(values: Any) -> Scales:
    """`values` are finite, with zeros in the places that don't count.

    An error is measured against the tensor's largest value, unless the tensor holds things of different sizes, such as
    logits beside a mask's -1e9, or scores beside pixels. Then it is split into groups, and each has its own largest
    value. Sizes that shade into each other are never split: a logit near zero is as uncertain as its neighbours.
    """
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
