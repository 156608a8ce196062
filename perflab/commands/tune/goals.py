"""What `tune` is to make best, and what a set-up must hold to."""

from dataclasses import dataclass, replace

from perflab.accuracy.rounding import EXACT_TOLERANCE
from perflab.core import checks
from perflab.core.machine import usable_cores
from perflab.runner.checking.terms import Terms
from perflab.runner.group import PreparedVariant
from perflab.runner.plan import checked_load
from perflab.timing.load import Load

# No pass that loses precision gets its error much below this.
_LEAST_LOSSY_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Goal:
    load: Load
    memory_bytes: float | None

    @staticmethod
    def checked(name: object, concurrency: object, memory: object) -> "Goal":
        if concurrency is None and str(name).lower() == "throughput":
            concurrency = max(2, round(usable_cores()))
        cap = None if memory is None else checks.size("memory cap", memory)
        return Goal(checked_load(concurrency, None, str(name)), cap)

    def fits(self, prepared: PreparedVariant) -> bool:
        return self.memory_bytes is None or max(prepared.peak_bytes, default=0) <= self.memory_bytes


def allows_loss(terms: Terms | None) -> bool:
    return terms is not None and (terms.metric is not None or (terms.tolerance or 0) >= _LEAST_LOSSY_TOLERANCE)


def for_tuning(terms: Terms | None) -> Terms | None:
    """A tolerance is the loss that may be traded for speed, and rounding is no loss."""
    return replace(terms, at_least=True) if terms and (terms.tolerance or 0) >= EXACT_TOLERANCE else terms
