"""How far rounding alone can move a model's outputs: by its precision, and by a trial with perturbed numbers."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

# The error that rounding in another order can account for, in float32.
EXACT_TOLERANCE = 1e-4
# A sigmoid or a logarithm is computed beside 1, so a result near zero is no finer than the rounding of 1.
ROUNDING_OF_ONE = 2.0**-22
# Two trials that push each number opposite ways tip a tie one way or the other. Two such pairs seldom both miss it.
TRIALS = 4
# A prime, so that the pattern doesn't line up with the rows of a matrix.
_PERIOD = 1009
_FEWEST_TO_AVERAGE = 256


class Precision(NamedTuple):
    """`tolerance` is the default limit on the error, and `step` the share by which a trial moves each number."""

    tolerance: float
    step: float


# From fine to coarse. The step for int8 is enough to make every value round afresh.
PRECISIONS = {
    "float32": Precision(EXACT_TOLERANCE, 2.0**-19),
    "float16": Precision(0.004, 2.0**-10),
    "int8": Precision(0.01, 2.0**-8),
    "bfloat16": Precision(0.03, 2.0**-7),
}


def coarsest(*names: str) -> str:
    """Names that are no precision, such as int64, are passed over."""
    return next((name for name in reversed(PRECISIONS) if name in names), "float32")


def is_floating(array: Any) -> bool:
    return isinstance(array, np.ndarray) and (array.dtype.kind == "f" or array.dtype.name == "bfloat16")


def uniform(key: bytes, count: int) -> Any:
    """Numbers from -1 to 1. Unlike NumPy's generators, a hash gives the same ones in every version."""
    return np.frombuffer(hashlib.shake_256(key).digest(4 * count), "<i4") / 2.0**31


@dataclass(frozen=True)
class Perturbation:
    """Moves each number by about `step` of itself. An odd `trial` is the mirror of the one before it."""

    step: float
    trial: int

    def __call__(self, array: Any) -> Any:
        """Tensors of round numbers are masks, sizes and the like. They were never rounded, and stay as they are."""
        if not is_floating(array):
            return array
        wide = array.astype(np.float64 if array.dtype.itemsize > 4 else np.float32, copy=False)
        with np.errstate(all="ignore"):
            if _all_round(wide.flat[:_PERIOD]) and _all_round(wide):
                return array
            pattern = uniform(bytes([self.trial // 2]), _PERIOD) * (-1) ** self.trial
            factors = (1 + self.step * (pattern + np.sign(pattern)) / 2).astype(wide.dtype)
            moved = np.tile(factors, math.ceil(wide.size / _PERIOD))[: wide.size].reshape(wide.shape)
            moved = np.multiply(moved, wide, out=moved).astype(array.dtype, copy=False)
            return moved if np.isfinite(moved).all() else np.where(np.isfinite(moved), moved, array)


def times_the_rounding(reference: Any, trials: Sequence[Any], found: Any) -> float:
    """How many times as far from the rest `found` is as a run that only rounds afresh, or 0 if that can't be told.

    In a quantised model any nudge makes every value round anew, so the reference and its trials are like draws around
    one centre. Their largest errors vary a lot, and their mean errors hardly at all. Trials that mirror each other
    are no such draws.
    """
    if len(trials) < TRIALS or reference.size < _FEWEST_TO_AVERAGE:
        return 0.0
    first, second = (each - reference for each in trials[:2])
    if np.abs(first + second).sum() < np.abs(first - second).sum() / 2:
        return 0.0
    if np.abs(found - reference).mean() <= np.mean([np.abs(each - reference).mean() for each in trials]):
        return 0.0
    draws = [reference, *trials]
    centre = np.mean(draws, axis=0)
    # A draw pulls the centre towards itself, and a newcomer doesn't.
    usual = np.mean([np.abs(each - centre).mean() for each in draws]) * math.sqrt((len(draws) + 1) / (len(draws) - 1))
    return float(np.abs(found - centre).mean() / usual) if usual else 0.0


def _all_round(values: Any) -> bool:
    return bool(np.all(np.rint(values * 4) == values * 4))
