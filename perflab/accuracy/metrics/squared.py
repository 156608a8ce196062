"""The squared distance between two outputs, over the reference's squared length."""

from typing import Any

import numpy as np

from perflab.accuracy.metrics.max_error import Expected
from perflab.accuracy.metrics.protocol import TensorMetric
from perflab.accuracy.padding import MASKED
from perflab.accuracy.rounding import is_floating
from perflab.accuracy.tensors import Tensor


class SquaredError(TensorMetric):
    """It moves with the least change, and errors of separate causes add up, so it serves to rank them."""

    name, words, needs = "squared", "the relative squared error", "floats"

    def suits(self, tensor: Tensor) -> bool:
        return is_floating(tensor.array)

    def rows(self, expected: Expected, found: Tensor) -> Any:
        ours, theirs = (expected.counted(each).ravel() for each in (expected.tensor, found))
        if ours.min() <= MASKED:
            ours, theirs = (each[(ours > MASKED) | (ours != theirs)] for each in (ours, theirs))
        gaps = ours - theirs
        return np.array([gaps @ gaps / (ours @ ours or theirs @ theirs or 1)])
