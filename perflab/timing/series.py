"""Shapes in a series of timings that a median hides: warm-up, drift, and two modes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_FEWEST_SAMPLES = 30
_DRIFT = 1.1
_MODE_GAP = 1.15
_SMALLEST_MODE = 0.08
SHORTEST_SERIES = 8
_SLOWER = 1.1


class Modes(NamedTuple):
    quick_s: float
    slow_s: float
    slow_share: float


def drift(times: NDArray[np.float64]) -> float | None:
    """The last quarter's time over the first's, if the series has moved one way by more than its scatter."""
    if len(times) < _FEWEST_SAMPLES:
        return None
    quarters = np.array([np.quantile(part, [0.25, 0.5, 0.75]) for part in np.array_split(times, 4)])
    low, high = sorted((quarters[0], quarters[-1]), key=lambda quarter: quarter[1])
    between = all(low[0] <= middle <= high[2] for middle in quarters[1:3, 1])
    if between and low[1] > 0 and high[1] > low[1] * _DRIFT and high[0] > low[2]:
        return float(quarters[-1, 1] / quarters[0, 1])
    return None


def modes(times: NDArray[np.float64]) -> Modes | None:
    """The two groups that the timings fall into, if there is a valley between them."""
    if len(times) < _FEWEST_SAMPLES or times.min() <= 0:
        return None
    logs = np.sort(np.log(times))
    logs = logs.clip(*np.quantile(logs, [0.02, 0.98]))
    # Otsu's split: the one that puts the means of the two sides furthest apart, for their sizes.
    left = np.arange(1, len(logs))
    sums = np.cumsum(logs - logs.mean())[:-1]
    split = int(np.argmax(sums**2 / (left * (len(logs) - left)))) + 1
    quick, slow = float(np.median(logs[:split])), float(np.median(logs[split:]))
    smaller = min(split, len(logs) - split)
    if smaller < max(4, _SMALLEST_MODE * len(logs)) or slow - quick < np.log(_MODE_GAP):
        return None
    width = (slow - quick) / 6
    at_quick, valley, at_slow = (np.sum(abs(logs - at) <= width) for at in (quick, (quick + slow) / 2, slow))
    peak = min(at_quick, at_slow)
    # The dip must be deep, and too deep for chance, or the tail of one mode would pass for another.
    if valley * 4 >= peak or peak - valley < 3 * np.sqrt(peak + valley):
        return None
    return Modes(float(np.exp(quick)), float(np.exp(slow)), 1 - split / len(logs))


def warmup_length(times: Sequence[float]) -> int:
    """How many of the first timings to set aside: the opening stretch in which slow ones most outnumber others.

    Slow means 10% over the median of the last quarter, and above nine in ten of its timings.
    The last quarter is always kept.
    """
    if len(times) < SHORTEST_SERIES:
        return 0
    series = np.asarray(times)
    kept = max(SHORTEST_SERIES // 2, len(series) // 4)
    median, high = np.quantile(series[-kept:], [0.5, 0.9])
    lead = np.cumsum(np.where(series[:-kept] > max(median * _SLOWER, high), 1, -1))
    return int(lead.argmax()) + 1 if lead.max() > 0 else 0
