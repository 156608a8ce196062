"""What a piece of code gives, taken apart so that two runs can be compared, with or without some loss allowed.

Messages go into reports, so they hold no values, and no keys of dicts.
"""

import contextlib
import copy
import dataclasses
import math
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from perflab.accuracy.comparison import Comparison, worst_of
from perflab.accuracy.metrics.max_error import Expected, Limit
from perflab.accuracy.metrics.protocol import TensorMetric
from perflab.accuracy.rounding import EXACT_TOLERANCE
from perflab.accuracy.scores import WORST
from perflab.accuracy.tensors import Tensor
from perflab.accuracy.values import as_array, compare_values, is_equal_by_identity

_DEEPEST = 20
# By its place, such as `the value's item 2`, each thing that stands there: one for every item of the lists above it.
Answer = dict[str, list[Any]]


@dataclass(frozen=True)
class Allowance:
    """`rounding` is the error that floats may always have. `tolerance` is the loss beyond that, by the `metric`."""

    rounding: float = EXACT_TOLERANCE
    tolerance: float = 0.0
    metric: TensorMetric | None = None
    aggregate: str = WORST


def answer_of(values: Mapping[str, object]) -> Answer:
    """A copy, from values by their titles. What has no way to be compared is left out."""
    answer: Answer = defaultdict(list)
    for title, value in values.items():
        # These are the user's objects, and may raise when looked at.
        with contextlib.suppress(Exception):
            for place, leaf in _leaves(value, title, 0):
                answer[place].append(leaf)
    return {
        place: [np.array(own, float)] if all(_is_float(each) and not each.ndim for each in own) else own
        for place, own in answer.items()
    }


def _leaves(value: Any, place: str, depth: int) -> Iterator[tuple[str, Any]]:
    parts: list[tuple[Any, str]] = []
    pandas = sys.modules.get("pandas")
    if value is None or isinstance(value, str | bytes | int):
        yield place, value
    elif pandas and isinstance(value, pandas.DataFrame | pandas.Series):
        table = pandas.DataFrame(value)
        parts = [(column.to_numpy(), f"{place}, column {at}") for at, (_, column) in enumerate(table.items(), 1)]
        parts.append((table.index.to_numpy(), f"{place}, index"))
    elif isinstance(value, Mapping):
        parts = [(each, f"{place}, item {at}") for at, each in enumerate(value.values(), 1)]
        yield f"{place}, keys", frozenset(enumerate(value))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        parts = [(getattr(value, each.name), f"{place}, {each.name}") for each in dataclasses.fields(value)]
    elif not (isinstance(value, tuple) and any(np.iterable(each) for each in value)) and (
        (array := as_array(value)) is not None
    ):
        yield place, np.array(array)
    elif isinstance(value, list | tuple | np.ndarray):
        items = list(value.flat if isinstance(value, np.ndarray) else value)
        is_record = isinstance(value, tuple) or len(set(map(type, items)) - {type(None)}) > 1
        parts = [(each, f"{place}, item {at}" if is_record else f"{place}, items") for at, each in enumerate(items, 1)]
    elif not is_equal_by_identity(value) and not callable(value):
        yield place, copy.copy(value)
    for part, title in parts if depth < _DEEPEST else ():
        yield from _leaves(part, title, depth + 1)


def changing_places(first: Answer, second: Answer) -> set[str]:
    """Those in which two runs of the same code differ, such as a time that it took."""
    return {
        place
        for place in first.keys() | second.keys()
        if compare_answers({place: first.get(place, [])}, {place: second.get(place, [])}, Allowance()).differs
    }


def compare_answers(expected: Answer, found: Answer, allowed: Allowance, left_out: Collection[str] = ()) -> Comparison:
    """Whatever is no float is a label, and the share of those that differ is held to the tolerance."""
    each, measured, labels, changed, first_changed = list[Comparison](), list[float](), 0, 0, ""
    for place in (place for place in {**expected, **found} if place not in left_out):
        ours, theirs = expected.get(place, []), found.get(place, [])
        if len(ours) != len(theirs):
            return Comparison(math.inf, allowed.rounding, f"{place} differs in length or kind")
        for one, other in zip(ours, theirs, strict=True):
            are_arrays = isinstance(one, np.ndarray) and isinstance(other, np.ndarray)
            if are_arrays and one.shape != other.shape:
                return Comparison(math.inf, allowed.rounding, f"{place} differs in shape")
            if are_arrays and _is_float(one):
                each += _floats(Expected(place, Tensor(one)), Tensor(other), allowed, measured, len(ours) > 1)
            elif not (one is None and other is None) and not place.endswith(", keys"):
                wrong = int(np.count_nonzero(one != other)) if are_arrays else int(_differ(one, other))
                labels, changed = labels + (one.size if are_arrays else 1), changed + wrong
                first_changed = first_changed or place * bool(wrong)
            elif one != other:
                return Comparison(math.inf, allowed.rounding, f"{place} differ")
    if labels:
        mismatch = f"{first_changed} differs, as do {changed:,} of the {labels:,} labels in all"
        each.append(Comparison(changed / labels, allowed.tolerance, mismatch * (changed / labels > allowed.tolerance)))
    if measured and allowed.metric:
        figure = max(measured) if allowed.aggregate == WORST else float(np.mean(measured))
        mismatch = f"{allowed.metric.words} of the values is {figure:.2g}, over the limit of {allowed.tolerance:.2g}"
        each.append(Comparison(figure, allowed.tolerance, mismatch * (figure > allowed.tolerance)))
    return worst_of(each)


def _floats(
    expected: Expected, found: Tensor, allowed: Allowance, measured: list[float], is_one_of_many: bool
) -> list[Comparison]:
    """A metric's errors go to `measured`. A lone row of floats is a figure for each item, and has no classes."""
    metric, tolerance = allowed.metric, max(allowed.rounding, 0 if allowed.metric else allowed.tolerance)
    plain = expected.compare(found, Limit(tolerance), None)
    if metric is None or math.isinf(plain.error) or not found.array.size:
        return [plain]
    if metric.suits(expected.tensor) and (is_one_of_many or found.array.ndim > 1 or metric.aggregate == WORST):
        measured += metric.rows(expected, found).tolist()
        return []
    return [Comparison(notes=(f"{metric.name} doesn't suit {expected.title}",)) if plain.differs else plain]


def _differ(one: object, other: object) -> bool:
    return (
        one != other
        if type(one) in (str, bytes, int, bool) and type(one) is type(other)
        else (compare_values(one, other).differs)
    )


def _is_float(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fc"
