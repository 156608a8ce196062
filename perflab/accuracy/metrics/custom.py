"""The user's own function as the measure of error."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from perflab.accuracy.metrics.protocol import Metric, Pair
from perflab.core.errors import PerflabError, summarise
from perflab.core.settings import users_settings
from perflab.core.snippet import title_of


class CustomMetric(Metric):
    """`function` takes the reference's outputs and a variant's, all at once. Equal ones may have the error `most`."""

    def __init__(self, function: Callable[[Any, Any], Any], most: float) -> None:
        self.function, self._most = function, most
        self.name = f"{title_of(function)}()"
        self.words = "your metric" if self.name == "lambda()" else f"the metric {self.name}"

    def outputs(self, equal: Pair) -> list[str]:
        if (own := self._error(equal)) > self._most:
            raise PerflabError(
                f"The metric gives {own:g} for outputs that are equal. It must be an error, which is 0 for those."
            )
        return list(equal.ours)

    def errors(self, pair: Pair, outputs: list[str]) -> dict[str, Any]:
        return {", ".join(outputs): np.array([self._error(pair)])}

    def _error(self, pair: Pair) -> float:
        copies = [{name: _copy(value) for name, value in each.items()} for each in (pair.ours, pair.theirs)]
        try:
            with users_settings():
                error = float(self.function(*copies))
        except Exception as cause:
            raise PerflabError(
                f"The metric failed: {summarise(cause)}. It takes two dicts of outputs, the reference's and "
                f"a variant's ({', '.join(pair.ours)}), and returns one number."
            ) from cause
        return math.inf if math.isnan(error) else error


def _copy(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value
