"""Metrics on a score for each class: whether the reference's class is kept, and how far the probabilities moved."""

import re
from typing import Any

import numpy as np

from perflab.accuracy.metrics.max_error import Expected
from perflab.accuracy.metrics.protocol import Pair, TensorMetric
from perflab.accuracy.rounding import is_floating
from perflab.accuracy.tensors import Tensor

_ANSWER = re.compile(r"logit|prob|score|label|class|pred", re.IGNORECASE)
_LEAST_PROBABILITY = 1e-12


class _ClassMetric(TensorMetric):
    needs = "a score for each of several classes"

    def suits(self, tensor: Tensor) -> bool:
        return _classes(tensor) > 1

    def outputs(self, equal: Pair) -> list[str]:
        """A hidden state has a largest value too, which is nobody's class."""
        names = super().outputs(equal)
        return list(filter(_ANSWER.search, names)) or names[:1]


class TopK(_ClassMetric):
    is_rate = True

    def __init__(self, count: int) -> None:
        self._count, self.name = count, f"top{count}"
        self.words = "the share of changed classes" if count == 1 else f"the share of classes outside the top {count}"
        self.needs = f"{self.needs}, or labels" if count == 1 else f"a score for each of over {count} classes"

    def suits(self, tensor: Tensor) -> bool:
        return _classes(tensor) > self._count or (self._count == 1 and tensor.holds_labels)

    def rows(self, expected: Expected, found: Tensor) -> Any:
        if expected.tensor.holds_labels:
            ignored = False if expected.ignored is None else expected.ignored
            missed = np.atleast_1d(expected.tensor.array != found.array)
            return _by_row(missed, ~np.broadcast_to(ignored, missed.shape))
        ours, theirs, counted = _scores(expected, found)
        # Where the reference itself ties, either class is its answer.
        kept = _at(ours, theirs.argmax(-1)) == ours.max(-1)
        kept |= (theirs >= _at(theirs, ours.argmax(-1))[..., None]).sum(-1) <= self._count
        return _by_row(~kept, counted)


class Divergence(_ClassMetric):
    """In nats, of the variant's probabilities from the reference's."""

    name, words = "kl", "the KL divergence"

    def rows(self, expected: Expected, found: Tensor) -> Any:
        from scipy import special

        ours, theirs, counted = _scores(expected, found)
        real = ours[counted]
        if not ((real >= 0).all() and np.allclose(real.sum(-1), 1, atol=0.01)):
            ours, theirs = (special.softmax(np.nan_to_num(each), -1) for each in (ours, theirs))
        ours, theirs = (each.clip(_LEAST_PROBABILITY) for each in (ours, theirs))
        ours, theirs = (each / each.sum(-1, keepdims=True) for each in (ours, theirs))
        return _by_row(special.rel_entr(ours, theirs).sum(-1).clip(0), counted)


def _class_axis(tensor: Tensor) -> int:
    """An image's classes are its channels."""
    return 1 if tensor.array.ndim == 4 else -1


def _classes(tensor: Tensor) -> int:
    return tensor.array.shape[_class_axis(tensor)] if is_floating(tensor.array) and tensor.array.ndim else 0


def _scores(expected: Expected, found: Tensor) -> tuple[Any, Any, Any]:
    """Both sides with a batch first and the classes last, and which of the places between count."""
    own = expected.tensor
    ignored = np.zeros(own.array.shape, bool) if expected.ignored is None else expected.ignored
    ours, theirs, ignored = (
        np.atleast_2d(np.moveaxis(each, _class_axis(own), -1)) for each in (own.numbers, found.numbers, ignored)
    )
    # Padding may lie along the classes, as in the logits of an answer's start.
    ours, theirs = (np.where(ignored | np.isnan(each), -np.inf, each) for each in (ours, theirs))
    return ours, theirs, ~ignored.all(-1)


def _at(scores: Any, classes: Any) -> Any:
    return np.take_along_axis(scores, classes[..., None], -1)[..., 0]


def _by_row(errors: Any, counted: Any) -> Any:
    errors, counted = (each.reshape(len(each), -1) for each in (np.where(counted, errors, 0), counted))
    return errors.sum(1) / counted.sum(1).clip(1)
