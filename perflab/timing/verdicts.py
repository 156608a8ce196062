"""From an interval to a verdict, and when measuring may stop."""

import math

from perflab.core import checks
from perflab.core.errors import PerflabError
from perflab.timing.intervals import Estimate

# Each look at the data is a chance to be wrong. The 5% is split: 1% for all early looks, 4% for the last.
EARLY_ALPHA = 0.01
FINAL_ALPHA = 0.04
_LOOK_SPACING = 1.5


def checked_margin(margin: object) -> float:
    share = checks.positive("margin", margin, or_zero=True)
    if share >= 1:
        raise PerflabError(f"The margin is a share below 1, such as 0.02 for 2%, not {margin!r}.")
    return share


def judge(ratio: Estimate, margin: float) -> str:
    if ratio.high < 1 and ratio.value < 1 - margin:
        return "faster"
    if ratio.low > 1 and ratio.value > 1 + margin:
        return "slower"
    if ratio.low >= 1 - margin and ratio.high <= 1 + margin:
        return "same"
    return "unclear"


def is_settled(ratio: Estimate, margin: float) -> bool:
    """Whether more data would change neither the verdict nor much of the figure."""
    if judge(ratio, margin) == "same":
        return True
    clear = ratio.high < 1 - margin or ratio.low > 1 + margin
    return clear and reach(ratio) <= max(margin, abs(math.log(ratio.value)) / 10)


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
