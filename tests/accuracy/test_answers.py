from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from perflab.accuracy.answers import Allowance, answer_of, changing_places, compare_answers
from perflab.accuracy.metrics.catalogue import METRICS
from tests.support.models import normal


@dataclass
class Reading:
    words: list
    seconds: float


def compared(one, other, *allowed, **more):
    return compare_answers(answer_of({"the value": one}), answer_of({"the value": other}), Allowance(*allowed, **more))


def boxes(text="a", score=0.9, x=1.0):
    return [[[[x, 2.0], [3.0, 4.0]], text, score], [[[5.0, 6.0], [7.0, 8.0]], "b", 0.5]]


@pytest.mark.parametrize(
    ("one", "same", "other"),
    [
        (boxes(), boxes(score=0.900001), boxes("c")),
        (boxes(), boxes(x=1.00001), boxes(x=1.1)),
        (boxes(), boxes(), boxes()[:1]),
        ([{"label": "A", "score": 1e-9}, {"label": "B", "score": 1.0}], None, [{"label": "A", "score": 0.1}] * 2),
        ({"secret": 1}, {"secret": 1}, {"other": 1}),
        (pd.DataFrame({"a": [1.0], "b": ["x"]}), None, pd.DataFrame({"a": [1.0], "b": ["y"]})),
        ([normal(2), normal(3)], [normal(2), normal(3) + 1e-7], [normal(2), -normal(3)]),
        ((3, 0.001), (3, 0.001), (4, 0.001)),
        (["a", None], None, [None, "a"]),
        ({1, 2}, {2, 1}, {1}),
    ],
)
def test_rounding_is_no_difference_and_all_else_is(one, same, other):
    assert compared(one, one if same is None else same).status == "match"
    assert (found := compared(one, other)).differs
    assert "secret" not in found.mismatch


def test_it_is_a_copy_and_leaves_out_what_cannot_be_compared():
    buffer = np.ones(3)
    before = answer_of({"x": [buffer, object(), len]})
    buffer += 1
    assert compare_answers(before, answer_of({"x": [buffer, object(), len]}), Allowance()).differs
    assert compared(object(), object()).status == compared(None, None).status == "not checked"


def test_what_changes_by_itself_is_found():
    first, second, third = (answer_of({"it": Reading([word], s)}) for word, s in (("a", 1.0), ("a", 2.0), ("b", 3.0)))
    assert (changing := changing_places(first, second)) == {"it, seconds"}
    assert not compare_answers(first, second, Allowance(), changing).differs
    assert compare_answers(first, third, Allowance(), changing).differs


def test_a_loss_is_held_to_the_tolerance():
    labels, vectors = ["a"] * 20, normal(5, 64)
    assert [compared(labels, ["b", *labels[1:]], tolerance=each).differs for each in (0.04, 0.05)] == [True, False]
    moved = vectors + 0.1 * normal(5, 64, seed=1)
    found = [compared(vectors, moved, tolerance=each, metric=METRICS["cosine"]).differs for each in (0.001, 0.01)]
    assert (found, compared(vectors, moved, tolerance=0.01).differs) == ([True, False], True)
