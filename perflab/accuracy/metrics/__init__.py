"""Ways to measure how far outputs are from a reference: one module a metric.

`max_error` judges every output of every case. A `Metric` then has the last word, where the user names one.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from perflab.accuracy.comparison import Comparison


class Metric(Protocol):
    @property
    def tolerance(self) -> float: ...

    def check(self, outputs: Mapping[str, Any]) -> None:
        """Raise PerflabError if it can't judge a model with these outputs."""

    def judge(self, found: Comparison, pairs: Sequence[tuple[Mapping[str, Any], Mapping[str, Any]]]) -> Comparison:
        """`found`, with this metric's figure and verdict on the pairs of the reference's outputs and a variant's."""
