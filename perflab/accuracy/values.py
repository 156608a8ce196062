"""Whether two Python values are the same answer. Floats may differ by rounding, and a list may stand for an array.

Messages go into reports, so they hold no values, and no keys of dicts.
"""

import dataclasses
import math
import sys
from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any

import numpy as np

from perflab.accuracy.comparison import Comparison, worst_of
from perflab.accuracy.metrics.max_error import Expected, Limit
from perflab.accuracy.rounding import PRECISIONS, coarsest
from perflab.accuracy.tensors import Tensor


def compare_values(expected: Any, found: Any, title: str = "the value") -> Comparison:
    try:
        return _compare(expected, found, title)
    except Exception as error:
        # These are the user's objects, and may raise when looked at.
        return Comparison(gaps=(f"{title} can't be compared ({type(error).__name__})",))


def _compare(one: Any, other: Any, title: str) -> Comparison:
    if (pandas := sys.modules.get("pandas")) and all(
        isinstance(each, pandas.Series | pandas.DataFrame) for each in (one, other)
    ):
        return _labelled(one, other, title)
    if dataclasses.is_dataclass(one) and type(one) is type(other):
        names = [field.name for field in dataclasses.fields(one) if field.compare]
        return _parts((getattr(one, name), getattr(other, name), f"{title}'s {name}") for name in names)
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        if one.keys() != other.keys():
            return _unlike(f"{title} differs in its keys")
        return _parts((one[key], other[key], f"{title}'s item {number}") for number, key in enumerate(one, 1))
    left, right = as_array(one), as_array(other)
    if left is not None and right is not None:
        return _arrays(left, right, title, coarsest(_precision(one), _precision(other)))
    if _is_sequence(one) and _is_sequence(other):
        if len(one) != len(other):
            return _unlike(f"{title} differs in length: {len(other):,} against {len(one):,}")
        return _parts((*pair, f"{title} at [{index}]") for index, pair in enumerate(zip(one, other, strict=True)))
    if hasattr(one, "equals") and type(one) is type(other):
        equal = one.equals(other)
    elif one is not other and any(each is not None and is_equal_by_identity(each) for each in (one, other)):
        return Comparison(gaps=(f"{title} is a {type(other).__name__}, which has no way to be compared",))
    else:
        unequal = one != other
        equal = not (unequal.nnz if hasattr(unequal, "nnz") else np.any(unequal))
    return Comparison(0.0, Limit().tolerance) if equal else _unlike(f"{title} differs")


def _arrays(left: Any, right: Any, title: str, precision: str) -> Comparison:
    if "f" in (left.dtype.kind, right.dtype.kind) and left.dtype.kind in "biu":
        left = left.astype(np.float64)
    return Expected(title, Tensor(left)).compare(Tensor(right), Limit(PRECISIONS[precision].tolerance), None)


def _labelled(one: Any, other: Any, title: str) -> Comparison:
    """Labels are part of the answer, and each column has its own type and scale."""
    if one.ndim != other.ndim or one.shape != other.shape:
        return _unlike(f"{title} differs in shape: {other.shape} against {one.shape}")
    if not all(ours.equals(theirs) for ours, theirs in zip(one.axes, other.axes, strict=True)):
        return _unlike(f"{title} differs in its labels or their order")
    if one.ndim == 2:
        columns = enumerate(one.columns)
        return _parts((one.iloc[:, at], other.iloc[:, at], f"{title}'s column {name!r:.40}") for at, name in columns)
    if one.equals(other):
        return Comparison(0.0, Limit().tolerance)
    if not one.isna().equals(other.isna()):
        return _unlike(f"{title} differs in where values are missing")
    return _compare(one.dropna().to_numpy(), other.dropna().to_numpy(), title)


def _parts(parts: Iterable[tuple[Any, Any, str]]) -> Comparison:
    """Up to the first that differs, since there may be millions."""
    seen = Comparison(0.0, Limit().tolerance)
    for one, other, title in parts:
        if type(one) is type(other) and type(one) in (str, int, bytes) and one == other:
            continue
        latest = compare_values(one, other, title)
        seen = worst_of([seen, dataclasses.replace(latest, gaps=() if seen.gaps else latest.gaps)])
        if seen.differs:
            break
    return seen


def as_array(value: Any) -> Any:
    """Numbers of one type as an array, or else None."""
    if hasattr(value, "detach") and hasattr(value, "cpu"):
        value = value.detach().cpu()
        value = value.float() if "bfloat16" in str(value.dtype) else value
    if not isinstance(value, Number | list | tuple | range) and not hasattr(value, "__array__"):
        return None
    # A count beside a mean would become a float, and each would be judged by the other's size.
    if isinstance(value, tuple) and len({type(each) for each in value}) > 1:
        return None
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):
        return None
    return array if array.dtype.kind in "biufc" else None


def _precision(value: Any) -> str:
    name = str(getattr(value, "dtype", "")).rpartition(".")[2]
    return name if "float" in name else ""


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim > 0)


def is_equal_by_identity(value: object) -> bool:
    return not any("__eq__" in vars(kind) for kind in type(value).__mro__[:-1])


def _unlike(mismatch: str) -> Comparison:
    return Comparison(math.inf, Limit().tolerance, mismatch)
