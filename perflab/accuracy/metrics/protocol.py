"""What a metric owes."""

import abc
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from perflab.accuracy.metrics.max_error import Expected
from perflab.accuracy.scores import MEAN
from perflab.accuracy.tensors import Tensor, as_tensor
from perflab.core.errors import PerflabError


class Pair(NamedTuple):
    """The reference's outputs on one input and a variant's, under the same names and with the same shapes."""

    expected: Mapping[str, Expected]
    ours: Mapping[str, Any]
    theirs: Mapping[str, Any]


class Metric(abc.ABC):
    """An error, so 0 is a perfect match. `words` name it in a sentence, and `aggregate` is its default."""

    name: str
    words: str
    aggregate = MEAN
    # Each error is the share of some answers that were missed.
    is_rate = False

    def __repr__(self) -> str:
        return self.name

    @abc.abstractmethod
    def outputs(self, equal: Pair) -> list[str]:
        """Those that it judges, from the reference paired with itself. It raises PerflabError if there are none."""

    @abc.abstractmethod
    def errors(self, pair: Pair, outputs: list[str]) -> dict[str, Any]:
        """By output, an array with the error of each row of the batch."""


class TensorMetric(Metric):
    """One that takes each output alone. `needs` says what an output must be."""

    needs: str

    @abc.abstractmethod
    def suits(self, tensor: Tensor) -> bool: ...

    @abc.abstractmethod
    def rows(self, expected: Expected, found: Tensor) -> Any:
        """The error of each row of the batch. Padding doesn't count."""

    def outputs(self, equal: Pair) -> list[str]:
        if not (names := [name for name, each in equal.expected.items() if self.suits(each.tensor)]):
            raise PerflabError(
                f"The metric {self.name} needs {self.needs}, and no output ({', '.join(equal.ours)}) is that. "
                "Leave out --metric, or pass a function of your own."
            )
        return names

    def errors(self, pair: Pair, outputs: list[str]) -> dict[str, Any]:
        both = ((name, pair.expected[name]) for name in outputs if name in pair.theirs)
        return {
            name: self.rows(each, as_tensor(pair.theirs[name])) if each.tensor.array.size else np.zeros(1)
            for name, each in both
        }
