"""Checks on the numbers that users pass as options."""

import math
from numbers import Integral, Real

from perflab.core.errors import PerflabError


def positive(name: str, value: object, *, or_zero: bool = False) -> float:
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and (number > 0 or (or_zero and number == 0)):
            return number
    wanted = "zero or a positive number" if or_zero else "a positive number"
    raise PerflabError(f"The {name} must be {wanted}, not {value!r}.")


def whole(name: str, value: object, *, least: int = 1) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise PerflabError(f"The {name} must be a whole number, {least} or more, not {value!r}.")
