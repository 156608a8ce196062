"""What the user asks of a variant's outputs."""

from dataclasses import dataclass

from perflab.accuracy.metrics.catalogue import find_metric
from perflab.accuracy.metrics.max_error import Limit
from perflab.accuracy.metrics.protocol import Metric
from perflab.accuracy.rounding import EXACT_TOLERANCE, PRECISIONS, coarsest
from perflab.accuracy.scores import AGGREGATES, WORST
from perflab.core import checks
from perflab.core.errors import PerflabError, suggest

NO_CHECK = "pass --no-check (check=False)"


@dataclass(frozen=True)
class Terms:
    """With no `tolerance`, the limit follows the model's precision and its own rounding noise.

    With `at_least`, a tolerance only ever raises that limit. With `needs_all`, a missing output is a mismatch.
    With a `metric`, the tolerance is on that. `precision` is what the user's own set-up computes in.
    """

    tolerance: float | None = None
    at_least: bool = False
    needs_all: bool = False
    metric: Metric | None = None
    precision: str = "float32"
    aggregate: str = WORST

    @staticmethod
    def checked(tolerance: object, check: bool, metric: object = None, aggregate: object = None) -> "Terms | None":
        """From the user's arguments. None leaves the outputs unchecked."""
        if not check:
            for flag, value in (("--tolerance", tolerance), ("--metric", metric), ("--aggregate", aggregate)):
                if value is not None:
                    raise PerflabError(f"With --no-check no outputs are compared, so {flag} has no use. Leave one out.")
            return None
        most = None if tolerance is None else checks.positive("tolerance", tolerance, or_zero=True)
        found = find_metric(metric, EXACT_TOLERANCE if most is None else most)
        way = (found.aggregate if found else WORST) if aggregate is None else str(aggregate).lower()
        if way not in AGGREGATES:
            raise PerflabError(f"No aggregate {aggregate!r}. {suggest(way, AGGREGATES)}")
        return Terms(most, metric=found, aggregate=way)

    @property
    def metric_limit(self) -> float:
        return EXACT_TOLERANCE if self.tolerance is None else self.tolerance

    def limit(self, precision: str) -> Limit:
        """On `max_error`."""
        usual = PRECISIONS[coarsest(precision, self.precision)].tolerance
        if self.metric:
            return Limit(usual)
        if self.tolerance is None or self.at_least:
            return Limit(max(usual, self.tolerance or 0))
        return Limit(self.tolerance, follows_noise=False)
