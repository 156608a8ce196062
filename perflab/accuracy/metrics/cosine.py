"""The angle between two outputs."""

import math
from typing import Any

import numpy as np

from perflab.accuracy.metrics.max_error import Expected
from perflab.accuracy.metrics.protocol import TensorMetric
from perflab.accuracy.padding import MASKED
from perflab.accuracy.rounding import is_floating
from perflab.accuracy.scores import WORST
from perflab.accuracy.tensors import Tensor


class Cosine(TensorMetric):
    """All that one row of the batch gives is one vector."""

    name, words, aggregate = "cosine", "the cosine distance", WORST
    needs = "a vector of floats"

    def suits(self, tensor: Tensor) -> bool:
        shape = tensor.array.shape
        return is_floating(tensor.array) and math.prod(shape[len(shape) > 1 :]) > 1

    def rows(self, expected: Expected, found: Tensor) -> Any:
        ours, theirs = (expected.counted(each) for each in (expected.tensor, found))
        # A mask's -1e9 on both sides would make any two vectors parallel.
        masked = (ours <= MASKED) & (theirs <= MASKED)
        count = len(ours) if ours.ndim > 1 else 1
        ours, theirs = (np.where(masked, 0, each).reshape(count, -1) for each in (ours, theirs))
        lengths = np.sqrt((ours**2).sum(1) * (theirs**2).sum(1))
        distances = 1 - (ours * theirs).sum(1) / np.where(lengths > 0, lengths, 1)
        return np.where((ours == theirs).all(1), 0, distances.clip(0))
