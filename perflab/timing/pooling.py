"""Percentiles and means of the calls of several processes, with intervals in which the process is still a unit.

One process makes too few calls to show a rare slow one, so an average of each process's own figure is too low.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np
from scipy import special

from perflab.timing.intervals import Estimate, difference, mean_interval

Statistic = Callable[[Sequence[float]], float]
# The seconds of each call, process by process.
Runs = Sequence[Sequence[float]]


@dataclass(frozen=True)
class Percentile:
    """`share` of the calls are quicker than it."""

    share: float

    def __call__(self, times: Sequence[float]) -> float:
        return float(np.quantile(times, self.share))

    def fewest_calls(self, alpha: float) -> int:
        """With fewer, even the slowest call is too often below the percentile to be the end of an interval."""
        return math.ceil(math.log(alpha / 2) / math.log(self.share))

    @property
    def calls_a_run(self) -> int:
        """Enough that two or three of a process's calls lie beyond it."""
        return round(2.5 / (1 - self.share))

    def log_interval(self, times: Sequence[float], alpha: float) -> Estimate:
        """From order statistics, which assume nothing about the shape of the tail. It has no ends for too few calls."""
        count, value = len(times), math.log(self(times))
        if count < self.fewest_calls(alpha):
            return Estimate(value)
        below = special.bdtr(np.arange(count), count, self.share)
        low, high = np.searchsorted(below, alpha / 2, side="right") - 1, np.searchsorted(below, 1 - alpha / 2)
        ordered = np.log(np.sort(times))
        return Estimate(value, min(value, float(ordered[low])), max(value, float(ordered[min(high, count - 1)])))


def pooled_figure(statistic: Statistic, runs: Runs, alpha: float) -> Estimate:
    """The statistic of all the calls."""
    return _pooled(statistic, runs, None, alpha) if runs else Estimate()


def pooled_ratio(statistic: Statistic, ours: Runs, theirs: Runs, alpha: float) -> Estimate:
    """The statistic of all our calls over that of all theirs. Runs at the same place in the two lists are a pair."""
    return _pooled(statistic, ours, theirs, alpha) if ours else Estimate()


def _pooled(statistic: Statistic, ours: Runs, theirs: Runs | None, alpha: float) -> Estimate:
    def figure(measure: Statistic, chosen: Sequence[int]) -> float:
        logs = [math.log(measure(_joined([side[run] for run in chosen]))) for side in (ours, theirs) if side]
        return logs[0] - sum(logs[1:])

    runs = range(len(ours))
    value = figure(statistic, runs)
    if len(runs) < 2:
        return Estimate(value).exp()
    # The jackknife's pseudo-values, but for a constant: each leaves one pair of processes out.
    left_out = [(len(runs) - 1) * figure(statistic, [*runs[:run], *runs[run + 1 :]]) for run in runs]
    between = _reach(left_out, alpha)
    if not isinstance(statistic, Percentile):
        return Estimate(value, value - between, value + between).exp()
    # A percentile may rest on the slowest one or two processes, and then the jackknife sees little of their spread.
    between = max(between, _reach([figure(median, [run]) for run in runs], alpha))
    within = statistic.log_interval(_joined(ours), alpha)
    if theirs:
        within = difference(within, statistic.log_interval(_joined(theirs), alpha))
    low, high = (math.hypot(end - value, between) for end in (within.low, within.high))
    return Estimate(value, value - low, value + high).exp()


def _joined(runs: Runs) -> list[float]:
    return [seconds for run in runs for seconds in run]


def _reach(values: Sequence[float], alpha: float) -> float:
    interval = mean_interval(values, alpha)
    return interval.high - interval.value
