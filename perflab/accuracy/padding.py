"""Masks among a model's inputs, and the places in its outputs that they mark as padding."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from perflab.accuracy.rounding import is_floating

# What is added to a score, or put in its place, to rule it out is at least this far below zero.
MASKED = -1e4


def is_mask(name: str, value: Any) -> bool:
    if not isinstance(value, np.ndarray) or not value.ndim or value.dtype.kind not in "biufV":
        return False
    return "mask" in name.lower() or marks_padding(name, value.dtype)


def marks_padding(name: str, dtype: Any) -> bool:
    """Whether true means padding, as in torch's `key_padding_mask`. In most masks it means a real position."""
    return "key_padding" in name.lower() or ("pad" in name.lower() and str(dtype) == "bool")


def padded_places(name: str, mask: Any) -> Any:
    """True where the mask rules a position out, or None if it is no mask of that sort."""
    if is_floating(mask) and ((mask == 0) | (mask <= MASKED)).all():
        return mask != 0
    return ((mask != 0) == marks_padding(name, mask.dtype)) if ((mask == 0) | (mask == 1)).all() else None


@dataclass(frozen=True)
class Padding:
    """Each of `masks` is batch by time, and true for padding.

    `newest` are the lengths of inputs that cover only a mask's end, as a decoder's new tokens do.
    `whole` names the outputs that have no time axis, though one of theirs is as long.
    """

    masks: Sequence[Any] = ()
    newest: Collection[int] = ()
    whole: Collection[str] = ()

    @staticmethod
    def of(inputs: Mapping[str, Any], more: Sequence[Any] = ()) -> "Padding":
        """`more` are masks that the inputs give in another form, such as lengths."""
        found = [padded_places(name, value) for name, value in inputs.items() if is_mask(name, value)]
        rows = [each.reshape(len(each), -1) for each in found if each is not None and _is_by_time(each.shape)]
        others = [np.shape(value) for name, value in inputs.items() if getattr(value, "ndim", 0) in (2, 3)]
        return Padding([each for each in (*rows, *more) if _is_padding(each)], {shape[1] for shape in others})

    def axis(self, mask: Any, shape: tuple[int, ...]) -> int | None:
        """The time axis of an output of this shape."""
        batch, time = mask.shape
        if len(shape) > 1 and shape[0] == batch:
            if time in shape[1:]:
                return shape.index(time, 1)
            if shape[1] in self.newest and 0 < shape[1] < time and len(self.masks) == 1 and len(shape) > 2:
                return 1
        return 0 if shape[:2] == (time, batch) else None

    def ignored(self, name: str, expected: Any) -> Any:
        """True for each place that doesn't count, or None if all do."""
        for mask in () if name in self.whole else self.masks:
            if (axis := self.axis(mask, expected.shape)) is not None:
                shape = [size if place in (0, axis or 1) else 1 for place, size in enumerate(expected.shape)]
                own = mask.T if axis == 0 else mask[:, -expected.shape[axis] :]
                places = np.broadcast_to(own.reshape(shape), expected.shape)
                # A model that rules scores out there is answering, and one that doesn't would pick the padding.
                return places & ~(expected <= MASKED) if is_floating(expected) else places
        return None


def _is_by_time(shape: tuple[int, ...]) -> bool:
    return len(shape) > 1 and math.prod(shape) > 0 and math.prod(shape[1:]) == max(shape[1:])


def _is_padding(mask: Any) -> bool:
    """Padding is at the ends of a row. A mask with holes picks values out, and both sides of it may matter."""
    starts = np.diff((~mask).astype(np.int8), axis=1, prepend=0) == 1
    return bool(mask.any() and not mask.all() and (starts.sum(axis=1) <= 1).all())
