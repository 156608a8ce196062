"""What `tune` is to make best, and what a set-up must hold to."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np

from perflab.accuracy.comparator import Outputs
from perflab.accuracy.comparison import Comparison
from perflab.accuracy.rounding import EXACT_TOLERANCE
from perflab.core import checks, limits
from perflab.core.errors import PerflabError, suggest, summarise
from perflab.core.machine import usable_cores
from perflab.runner.checking.reference import Terms
from perflab.runner.fixture import Fixture
from perflab.runner.group import PreparedVariant
from perflab.timing.measurements import STATISTICS

Metric = Callable[[dict[str, Any], dict[str, Any]], Any]
# No pass that loses precision gets its error much below this.
_LEAST_LOSSY_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Goal:
    name: str
    concurrency: int
    memory_bytes: float | None

    @staticmethod
    def checked(name: object, concurrency: object, memory: object) -> "Goal":
        if (goal := str(name).lower()) not in STATISTICS:
            raise PerflabError(f"No goal {name!r}. {suggest(goal, STATISTICS)}")
        usual = max(2, round(usable_cores())) if goal == "throughput" else 1
        count = usual if concurrency is None else checks.whole("concurrency", concurrency)
        limits.CONCURRENCY.check(count, "The concurrency")
        return Goal(goal, count, None if memory is None else checks.size("memory cap", memory))

    @property
    def statistic(self) -> Callable[[Sequence[float]], float] | None:
        return STATISTICS[self.name]

    def fits(self, prepared: PreparedVariant) -> bool:
        return self.memory_bytes is None or max(prepared.peak_bytes, default=0) <= self.memory_bytes


def allows_loss(terms: Terms | None, metric: Metric | None) -> bool:
    return terms is not None and (metric is not None or (terms.tolerance or 0) >= _LEAST_LOSSY_TOLERANCE)


def for_tuning(terms: Terms | None, metric: Metric | None) -> Terms | None:
    """A tolerance is the loss that may be traded for speed, and rounding is no loss. A metric has its own."""
    if terms and metric:
        return Terms()
    return replace(terms, at_least=True) if terms and (terms.tolerance or 0) >= EXACT_TOLERANCE else terms


@dataclass
class Judge:
    """With a metric, it is its mean that is held to the `tolerance`. `means` has that for each set-up."""

    fixture: Fixture
    metric: Metric | None
    tolerance: float
    means: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        reference = self.fixture.reference
        if self.metric and reference and (own := self._ask(reference.outputs, reference.outputs)) > self.tolerance:
            raise PerflabError(
                f"The metric gives {own:g} for outputs that are equal. It must be an error, which is 0 for those."
            )

    def passes(self, prepared: PreparedVariant) -> bool:
        return not prepared.is_wrong

    def __call__(self, prepared: PreparedVariant, outputs: list[Outputs | PerflabError | None]) -> Comparison:
        found, reference = self.fixture.judge(prepared, outputs), self.fixture.reference
        assert reference is not None
        if self.metric is None:
            return found
        if math.isinf(found.error):
            self.means[prepared.variant.name] = math.inf
            return found
        # A metric is written for the user's own data, not for the cases that perflab makes of it.
        pairs = [(reference.comparators[each], outputs[each]) for each in reference.judged[: reference.samples or 1]]
        errors = [self._ask(own.outputs, own.by_name(other)) for own, other in pairs if isinstance(other, Mapping)]
        mean = self.means[prepared.variant.name] = fmean(errors)
        mismatch = f"the metric gives {mean:.2g}, over the limit of {self.tolerance:g}"
        return replace(found, limit=self.tolerance, mismatch=mismatch * (mean > self.tolerance))

    def _ask(self, expected: Outputs, found: Outputs) -> float:
        assert self.metric is not None
        copies = [{name: _copy(value) for name, value in each.items()} for each in (expected, found)]
        try:
            error = float(self.metric(*copies))
        except Exception as cause:
            raise PerflabError(
                f"The metric failed: {summarise(cause)}. It takes two dicts of outputs, the reference's and "
                f"a variant's ({', '.join(expected)}), and returns one number."
            ) from cause
        return math.inf if math.isnan(error) else error


def _copy(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value
