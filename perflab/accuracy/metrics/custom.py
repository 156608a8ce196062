"""The user's own function as the measure of error."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np

from perflab.accuracy.comparison import Comparison
from perflab.core.errors import PerflabError, summarise

Outputs = Mapping[str, Any]


@dataclass(frozen=True)
class CustomMetric:
    """`function` takes the reference's outputs and a variant's. Its mean over the inputs is held to the `tolerance`."""

    function: Callable[[dict[str, Any], dict[str, Any]], Any]
    tolerance: float

    def check(self, outputs: Outputs) -> None:
        if (own := self._error(outputs, outputs)) > self.tolerance:
            raise PerflabError(
                f"The metric gives {own:g} for outputs that are equal. It must be an error, which is 0 for those."
            )

    def judge(self, found: Comparison, pairs: Sequence[tuple[Outputs, Outputs]]) -> Comparison:
        """In place of the verdict that was `found` by the largest error, unless the outputs can't be paired at all."""
        if math.isinf(found.error):
            return replace(found, metric=math.inf)
        mean = fmean(self._error(*pair) for pair in pairs)
        mismatch = f"the metric gives {mean:.2g}, over the limit of {self.tolerance:g}"
        return replace(found, limit=self.tolerance, mismatch=mismatch * (mean > self.tolerance), metric=mean)

    def _error(self, expected: Outputs, found: Outputs) -> float:
        copies = [{name: _copy(value) for name, value in each.items()} for each in (expected, found)]
        try:
            error = float(self.function(*copies))
        except Exception as cause:
            raise PerflabError(
                f"The metric failed: {summarise(cause)}. It takes two dicts of outputs, the reference's and "
                f"a variant's ({', '.join(expected)}), and returns one number."
            ) from cause
        return math.inf if math.isnan(error) else error


def _copy(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value
