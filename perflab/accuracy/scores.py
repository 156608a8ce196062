"""A variant's error on each of the user's samples, the figure that they come to, and how much so many prove."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from perflab.core import units

TOO_FEW = "Those are too few"
WORST, MEAN = AGGREGATES = ("worst", "mean")
_DOUBT = 0.05
# If none of this many is over a limit, at most one input in ten is.
_FEWEST_FOR_THE_WORST = 29
_FEWEST_FOR_A_MEAN = 10


class Score(NamedTuple):
    sample: int
    output: str
    error: float


@dataclass(frozen=True)
class Scores:
    """`words` name the metric. A sample's error is the largest among its outputs.

    For a rate, `answers` counts the rows of all batches. With `is_rounding`, the outputs are equal but for that.
    """

    rows: Sequence[Score]
    words: str
    aggregate: str
    limit: float
    answers: int = 0
    is_rounding: bool = False
    noun: str = "sample"

    @functools.cached_property
    def by_sample(self) -> dict[int, float]:
        errors: dict[int, float] = {}
        for sample, _, error in self.rows:
            errors[sample] = max(error, errors.get(sample, -math.inf))
        return errors

    @property
    def worst(self) -> int:
        return max(self.by_sample, key=self.by_sample.__getitem__)

    @property
    def figure(self) -> float:
        errors = list(self.by_sample.values())
        return max(errors) if self.aggregate == WORST else float(np.mean(errors))

    def clause(self, worst_title: str, is_over: bool) -> str:
        """The metric, its figure, the count, the limit and the worst sample. A lone input has no title."""
        errors, limit = self.by_sample, f"{'over' if is_over else 'within'} the limit of {self.limit:.2g}"
        figure = f"{self.figure:.{2 if f'{self.figure:.2g}' != f'{self.limit:.2g}' else 4}g}"
        if len(errors) == 1:
            return f"{self.words} is {figure} on {worst_title or 'one input'}, {limit}"
        samples, largest = units.counted(len(errors), self.noun), errors[self.worst]
        if self.aggregate != WORST:
            worst = f"; the worst is {worst_title}, with {largest:.2g}" * bool(largest)
            return f"{self.words} averages {figure} on {samples}, {limit}{worst}"
        if not is_over:
            worst = f"; the worst is {worst_title}" * bool(largest)
            return f"{self.words} is at most {figure} on {samples}, {limit}{worst}"
        over = sum(each > self.limit for each in errors.values())
        return f"{self.words} is {limit} on {over:,} of {samples}; the worst is {worst_title}, with {figure}"

    @property
    def bound(self) -> float:
        """At 95%: the most that the true mean may be or, for the worst, the share of inputs that may be worse still."""
        from scipy import special

        count = len(self.by_sample)
        if self.aggregate == WORST:
            return float(1 - _DOUBT ** (1 / count))
        if self.answers:
            high = float(special.bdtri(math.ceil(self.figure * self.answers - 1e-9), self.answers, _DOUBT))
            return 1.0 if math.isnan(high) else high
        if count < 2:
            return math.inf
        error = float(np.std(list(self.by_sample.values()), ddof=1)) / math.sqrt(count)
        return self.figure + float(special.stdtrit(count - 1, 1 - _DOUBT)) * error

    @property
    def uncertainty(self) -> str:
        if self.aggregate == WORST:
            return f"With 95% confidence, at most {units.percent(self.bound)} of such inputs are worse."
        return f"With 95% confidence, the true mean is at most {self.bound:.2g}." * math.isfinite(self.bound)

    @property
    def doubt(self) -> str:
        """For a figure within the limit: why other inputs like these may yet be over it, if they well may."""
        count = len(self.by_sample)
        lead = f"{units.counted(count, f'{self.noun} is', f'{self.noun}s are')} too few to support the limit"
        if self.aggregate != WORST and self.answers:
            return self._mean_doubt(lead, self.bound)
        if self.is_rounding and not self.answers:
            return ""
        if self.aggregate == WORST:
            share = units.percent(self.bound)
            return f"{lead}: up to {share} of such inputs may still be over it" * (count < _FEWEST_FOR_THE_WORST)
        if count < _FEWEST_FOR_A_MEAN:
            return f"{lead}: a mean takes at least {_FEWEST_FOR_A_MEAN}"
        return self._mean_doubt(lead, self.bound)

    def _mean_doubt(self, lead: str, high: float) -> str:
        if high <= self.limit:
            return ""
        text = f"{lead}: the true mean may be up to {high:.2g}"
        if not (room := self.limit - self.figure) > 0:
            return text
        if self.answers and not self.figure:
            times = math.log(_DOUBT) / math.log1p(-self.limit) / self.answers
        else:
            times = ((high - self.figure) / room) ** 2
        count = len(self.by_sample)
        return f"{text}. It takes about {max(count + 1, float(units.significant(times * count, 2))):,.0f}"
