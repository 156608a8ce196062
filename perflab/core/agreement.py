"""How far apart two outputs are."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

# The error that rounding in another order can account for, in float32.
EXACT_TOLERANCE = 1e-4


def max_error(reference: Any, other: Any) -> float:
    """The largest absolute difference over the largest absolute value of the reference.

    For lists and dicts of outputs it is the worst of them. It is infinite when the shapes differ,
    when text differs, or when a NaN or an infinity is not matched in the same place.
    """
    if isinstance(reference, Mapping):
        if not isinstance(other, Mapping) or reference.keys() != other.keys():
            return math.inf
        return max((max_error(reference[key], other[key]) for key in reference), default=0.0)
    if isinstance(reference, list | tuple):
        if not isinstance(other, list | tuple) or len(reference) != len(other):
            return math.inf
        return max(map(max_error, reference, other), default=0.0)
    expected, actual = np.asarray(reference), np.asarray(other)
    if expected.shape != actual.shape:
        return math.inf
    if expected.dtype.kind in "OUSMm" or actual.dtype.kind in "OUSMm":
        return 0.0 if np.array_equal(expected, actual) else math.inf
    wide = np.complex128 if "c" in (expected.dtype.kind, actual.dtype.kind) else np.float64
    expected, actual = expected.astype(wide), actual.astype(wide)
    finite = np.isfinite(expected) & np.isfinite(actual)
    if not np.array_equal(expected[~finite], actual[~finite], equal_nan=True):
        return math.inf
    difference = float(np.abs(expected[finite] - actual[finite]).max(initial=0))
    # An output of all zeros has no scale, so the difference stands as it is.
    return difference / (float(np.abs(expected[finite]).max(initial=0)) or 1.0)
