"""What `tune` is to make best, and what a set-up must hold to."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from perflab.core import checks, limits
from perflab.core.errors import PerflabError, suggest, summarise
from perflab.core.machine import usable_cores
from perflab.experiments.racing.ground import Ground
from perflab.experiments.racing.lineup import Entrant
from perflab.timing.ledger import STATISTICS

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

    def fits(self, entrant: Entrant) -> bool:
        return self.memory_bytes is None or max(entrant.peak_bytes, default=0) <= self.memory_bytes


def allows_loss(tolerance: float | None, metric: Metric | None) -> bool:
    return tolerance is not None and (metric is not None or tolerance >= _LEAST_LOSSY_TOLERANCE)


@dataclass
class Judge:
    """Gives the error that the tolerance applies to: the mean of the user's metric, or else the worst `max_error`."""

    ground: Ground
    metric: Metric | None
    max_errors: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        reference = self.ground.reference
        if self.metric and reference and (own := self._ask(reference.outputs, reference.outputs)) > self.tolerance:
            raise PerflabError(
                f"The metric gives {own:g} for outputs that are equal. It must be an error, which is 0 for those."
            )

    @property
    def tolerance(self) -> float:
        return math.inf if self.ground.plan.tolerance is None else self.ground.plan.tolerance

    def passes(self, entrant: Entrant) -> bool:
        return (entrant.max_error or 0) <= self.tolerance

    def __call__(self, entrant: Entrant, outputs: list[dict[str, Any]]) -> float:
        reference = self.ground.reference
        assert reference is not None
        # Beside samples, the input that is timed is either one of them or of no account.
        pairs = list(zip(reference.samples, outputs[1:], strict=True)) or [(reference, outputs[0])]
        worst = self.max_errors[entrant.variant.name] = max(each.error(own) for each, own in pairs)
        if self.metric is None or math.isinf(worst):
            return worst
        return fmean(self._ask(each.outputs, each.by_name(own)) for each, own in pairs)

    def _ask(self, expected: dict[str, Any], found: dict[str, Any]) -> float:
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
