"""Whether rival pieces of code gave the same answer."""

import reprlib
from collections.abc import Awaitable, Iterator, Mapping
from typing import Any

import numpy as np

from perflab.core.agreement import EXACT_TOLERANCE, max_error
from perflab.timing.contenders import NO_VALUE


def value_findings(values: dict[str, object]) -> list[str]:
    findings = [
        f"{name!r} returns an iterator or awaitable, whose work is not timed unless the code consumes it."
        for name, value in values.items()
        if isinstance(value, Iterator | Awaitable)
    ]
    given = [(name, value) for name, value in values.items() if value is not NO_VALUE]
    for name, value in given[1:]:
        if _differ(given[0][1], value):
            findings.append(
                f"{name!r} and {given[0][0]!r} return different values ({_brief(value)} and "
                f"{_brief(given[0][1])}). Check that they do the same job."
            )
    return findings


def _differ(one: Any, other: Any) -> bool:
    """Floats may differ by rounding, and a list may stand for an array. What can't be compared is let pass."""
    try:
        if isinstance(one, Mapping) and isinstance(other, Mapping):
            return one.keys() != other.keys() or any(_differ(one[key], other[key]) for key in one)
        left, right = _as_numbers(one), _as_numbers(other)
        if left is not None and right is not None:
            inexact = {left.dtype.kind, right.dtype.kind} & set("fc")
            return max_error(left, right) > EXACT_TOLERANCE if inexact else not np.array_equal(left, right)
        if isinstance(one, list | tuple) and isinstance(other, list | tuple):
            return len(one) != len(other) or any(map(_differ, one, other))
        if hasattr(one, "equals") and type(one) is type(other):
            return not one.equals(other)
        if any(value is not None and _equal_by_identity(value) for value in (one, other)):
            return False
        return bool(np.any(one != other))
    except Exception:
        return False


def _as_numbers(value: Any) -> Any:
    if hasattr(value, "detach") and hasattr(value, "cpu"):
        value = value.detach().cpu()
    if not isinstance(value, int | float | complex | list | tuple | range) and not hasattr(value, "__array__"):
        return None
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    return array if array.dtype.kind in "biufc" else None


def _equal_by_identity(value: object) -> bool:
    return not any("__eq__" in vars(kind) for kind in type(value).__mro__[:-1])


def _brief(value: object) -> str:
    return " ".join(reprlib.repr(value).split())
