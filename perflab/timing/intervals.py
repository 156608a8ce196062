"""Confidence intervals on the centre of some values, the verdict that follows, and when measuring may stop."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from perflab.core import checks
from perflab.core.errors import PerflabError

_MOST_LENT = 6
_FEWEST_TO_TRIM = 12
# Each look at the data is a chance to be wrong. The 5% is split: 1% for all early looks, 4% for the last.
EARLY_ALPHA = 0.01
FINAL_ALPHA = 0.04
_LOOK_SPACING = 1.5


@dataclass(frozen=True)
class Estimate:
    """A value and its interval. The ends are NaN where there is too little data for one."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def exp(self) -> "Estimate":
        with np.errstate(over="ignore"):
            return Estimate(*np.exp([self.value, self.low, self.high]).tolist())

    def log(self) -> "Estimate":
        return Estimate(*(math.log(each) if each > 0 else math.nan for each in (self.value, self.low, self.high)))


def difference(one: Estimate, other: Estimate) -> Estimate:
    """Of two independent estimates, whose intervals may be lopsided (Zou and Donner's method)."""
    value = one.value - other.value
    below = math.hypot(one.value - one.low, other.high - other.value)
    above = math.hypot(one.high - one.value, other.value - other.low)
    return Estimate(value, value - below, value + above)


def mean_interval(values: Sequence[float], alpha: float) -> Estimate:
    """Student's interval, which misses the mean with probability `alpha`."""
    if len(values) < 2:
        return Estimate(*values)
    mean = float(np.mean(values))
    error = float(np.std(values, ddof=1)) / math.sqrt(len(values))
    reach = float(special.stdtrit(len(values) - 1, 1 - alpha / 2)) * error
    return Estimate(mean, mean - reach, mean + reach)


def trimmed_interval(values: Sequence[float], alpha: float) -> Estimate:
    """Tukey and McLaughlin's, on the mean without the highest and the lowest fifth. With few values, Student's."""
    if (count := len(values)) < _FEWEST_TO_TRIM:
        return mean_interval(values, alpha)
    ordered, cut = np.sort(values), count // 5
    kept = ordered[cut:-cut]
    variance = float(np.var(ordered.clip(kept[0], kept[-1]))) * count / (len(kept) * (len(kept) - 1))
    mean, reach = float(kept.mean()), float(special.stdtrit(len(kept) - 1, 1 - alpha / 2)) * math.sqrt(variance)
    return Estimate(mean, mean - reach, mean + reach)


def moderated_interval(values: Sequence[float], others: Iterable[Sequence[float]], alpha: float) -> Estimate:
    """As `mean_interval`, with the spread of like series counted as a few more values' worth.

    A spread from three or four values is so unsure that Student's interval is several times as wide as it need be.
    This one is too narrow for a series that is noisier than the others, so it may guide a choice but not a verdict.
    """
    alike = [each for each in others if len(each) > 1]
    lent = min(_MOST_LENT, sum(len(each) - 1 for each in alike) // 2)
    if not lent or len(values) < 2:
        return mean_interval(values, alpha)
    theirs = float(np.average([np.var(each, ddof=1) for each in alike], weights=[len(each) - 1 for each in alike]))
    own, mean = len(values) - 1, float(np.mean(values))
    variance = (own * float(np.var(values, ddof=1)) + lent * theirs) / (own + lent)
    reach = float(special.stdtrit(own + lent, 1 - alpha / 2)) * math.sqrt(variance / len(values))
    return Estimate(mean, mean - reach, mean + reach)


def median_interval(values: Sequence[float], alpha: float) -> Estimate:
    """The sign test's interval, which misses the median with probability `alpha` at most, whatever the noise.

    Below some count (six, at 5%) no such interval exists, and Student's stands in.
    """
    count = len(values)
    tails = special.bdtr(np.arange(count // 2), count, 0.5)
    beyond = int(np.searchsorted(tails, alpha / 2, side="right"))
    if beyond == 0:
        return mean_interval(values, alpha)
    ordered = np.sort(values)
    return Estimate(float(np.median(ordered)), float(ordered[beyond - 1]), float(ordered[-beyond]))


def checked_margin(margin: object) -> float:
    share = checks.positive("margin", margin, or_zero=True)
    if share >= 1:
        raise PerflabError(f"The margin is a share below 1, such as 0.02 for 2%, not {margin!r}.")
    return share


def judge(ratio: Estimate, margin: float, leeway: float = 0.0) -> str:
    """A change of just the margin's size falls short of it half the time. It may, by the share `leeway` of it."""
    least = margin * (1 - leeway)
    if ratio.low >= 1 - margin and ratio.high <= 1 + margin:
        return "same"
    if ratio.high < 1 and ratio.value < 1 - least:
        return "faster"
    if ratio.low > 1 and ratio.value > 1 + least:
        return "slower"
    return "unclear"


def is_settled(ratio: Estimate, margin: float, share: float = 0.1) -> bool:
    """Whether more data would change neither the verdict, nor the figure by more than this share of the effect."""
    if judge(ratio, margin) == "same":
        return True
    clear = ratio.high < 1 - margin or ratio.low > 1 + margin
    return clear and reach(ratio) <= max(margin, abs(math.log(ratio.value)) * share)


def reach(estimate: Estimate) -> float:
    """Half the width of a positive quantity's interval, as a share of the quantity."""
    return math.log(estimate.high / estimate.low) / 2 if estimate.low > 0 else math.inf


class Looks:
    """The points, fixed in advance, at which a race may stop early. `alpha` is each one's error rate."""

    def __init__(self, first: float, end: float) -> None:
        count = max(0, math.ceil(math.log(end / first, _LOOK_SPACING)))
        self._points = [first * _LOOK_SPACING**step for step in range(count)]
        self.alpha = EARLY_ALPHA / max(1, count)

    def due(self, reached: float) -> bool:
        """Whether a point has been passed since the last call."""
        if not self._points or reached < self._points[0]:
            return False
        self._points = [point for point in self._points if point > reached]
        return True
