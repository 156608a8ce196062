"""Checks on the numbers that users pass as options."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterable
from numbers import Integral, Real

from perflab.core import limits
from perflab.core.errors import PerflabError

_SIZE = re.compile(r"\s*(\d+(?:\.\d*)?(?:e\d+)?)\s*(?:([kmgt])(i?))?b?\s*")


def positive(name: str, value: object, *, or_zero: bool = False) -> float:
    if isinstance(value, Real) and not isinstance(value, bool):
        with contextlib.suppress(OverflowError):
            if math.isfinite(number := float(value)) and (number > 0 or (or_zero and number == 0)):
                return number
    wanted = "zero or a positive number" if or_zero else "a positive number"
    raise PerflabError(f"The {name} must be {wanted}, not {value!r:.60}.")


def whole(name: str, value: object, *, least: int = 1) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise PerflabError(f"The {name} must be a whole number, {least} or more, not {value!r}.")


def wholes(name: str, given: object) -> tuple[int, ...]:
    """Whole numbers from one, from a list, or from text with commas in it."""
    items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given] * (given is not None)
    items = list(itertools.islice(items, limits.LISTED_VALUES.most + 1))
    limits.LISTED_VALUES.check(len(items), f"The list for the {name}")
    words = [word for item in items for word in (names(item) if isinstance(item, str) else [item])]
    numbers = (int(word) if isinstance(word, str) and word.isdecimal() else word for word in words)
    return tuple(dict.fromkeys(whole(name, number) for number in numbers))


def size(name: str, value: object) -> float:
    """Bytes from a number, or from text such as 500MB or 2 GiB."""
    if not isinstance(value, str):
        return positive(name, value, or_zero=True)
    if not (found := _SIZE.fullmatch(value.lower())):
        raise PerflabError(f"The {name} must be a size, such as 500MB, not {value!r}.")
    return float(found[1]) * float((1024 if found[3] else 1000) ** " kmgt".index(found[2] or " "))


def names(given: object) -> tuple[str, ...]:
    """Names from a list, or from text with commas in it."""
    items = [given] if isinstance(given, str) else [] if given is None else given
    if not isinstance(items, Iterable):
        raise PerflabError(f"Names come in a list, such as ['a', 'b'], not as {given!r}.")
    return tuple(filter(None, (name.strip() for item in items for name in str(item).split(","))))
