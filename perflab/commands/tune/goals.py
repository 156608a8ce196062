"""What `tune` is to make best, and what a set-up must hold to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from perflab.accuracy.metrics.custom import CustomMetric
from perflab.accuracy.rounding import EXACT_TOLERANCE
from perflab.core import checks, limits
from perflab.core.errors import PerflabError, suggest
from perflab.core.machine import usable_cores
from perflab.runner.checking.reference import Terms
from perflab.runner.group import PreparedVariant
from perflab.timing.measurements import STATISTICS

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


def allows_loss(terms: Terms | None) -> bool:
    return terms is not None and (terms.metric is not None or (terms.tolerance or 0) >= _LEAST_LOSSY_TOLERANCE)


def for_tuning(terms: Terms | None, metric: Callable[..., Any] | None) -> Terms | None:
    """A tolerance is the loss that may be traded for speed, and rounding is no loss. A metric has its own."""
    if terms and metric:
        return Terms(metric=CustomMetric(metric, EXACT_TOLERANCE if terms.tolerance is None else terms.tolerance))
    return replace(terms, at_least=True) if terms and (terms.tolerance or 0) >= EXACT_TOLERANCE else terms
