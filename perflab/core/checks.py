"""Checks on the numbers that users pass as options."""

import math
from collections.abc import Iterable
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


def names(given: object) -> tuple[str, ...]:
    """Names from a list, or from text with commas in it."""
    items = [given] if isinstance(given, str) else [] if given is None else given
    if not isinstance(items, Iterable):
        raise PerflabError(f"Names come in a list, such as ['a', 'b'], not as {given!r}.")
    return tuple(filter(None, (name.strip() for item in items for name in str(item).split(","))))
