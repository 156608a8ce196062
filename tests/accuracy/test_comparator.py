import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from perflab.accuracy.comparator import Comparator
from perflab.accuracy.metrics.max_error import Limit
from perflab.accuracy.padding import Padding
from tests.support.models import normal


def compare(expected, found, trials=(), **settings):
    return Comparator({"y": expected}, trials=lambda count: [{"y": each} for each in trials], **settings).compare(
        {"y": found}
    )


def with_change(array, place, by):
    changed = array.copy()
    changed[place] += by
    return changed


def detections():
    rng = np.random.default_rng(0)
    return np.concatenate([rng.uniform(0, 640, (50, 4)), rng.uniform(0, 1, (50, 1))], axis=1).astype(np.float32)


def masked(fill):
    return np.where(np.arange(40) % 3 == 0, fill, normal(2, 40)).astype(np.float32)


@pytest.mark.parametrize(
    ("expected", "place", "by"),
    [
        (masked(-1e9), (0, 1), 0.01),
        (masked(-1e4), (0, 1), 0.01),
        (masked(np.finfo(np.float32).min), (0, 1), 0.01),
        (masked(-np.inf), (0, 1), 0.01),
        (detections(), (7, 4), 0.01),
        (np.arange(30000, 30064), 5, 1),
        (np.arange(30000, 30064, dtype=np.float32), 5, 1),
        (np.zeros(10**6, np.int64), 5, 1),
    ],
)
def test_large_values_hide_no_small_error(expected, place, by):
    assert compare(expected, with_change(expected, place, by)).status == "differ"


@pytest.mark.parametrize("expected", [masked(-1e9), detections(), normal(64, 64), normal(5) * 1e6, normal(5) * 1e-6])
def test_the_last_bits_are_no_fault(expected):
    assert compare(expected, expected * np.float32(1 + 3e-7)).status == "match"


def test_a_mismatch_says_which_output_where_by_how_much_and_how_often():
    expected = np.array([[1, -2, 3], [4, -5, 10]], np.float32)
    found = compare(expected, with_change(with_change(expected, (1, 0), 0.5), (0, 1), 0.1))
    assert (
        found.mismatch == "the output 'y' differs by 0.05, over the limit of 0.0001, in 2 of 6 places, most at [1, 0]"
    )
    assert found.error == pytest.approx(0.05)


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf])
def test_what_is_not_finite_must_be_matched_in_its_place(odd):
    plain = normal(8)
    spoilt = with_change(plain, 3, odd)
    assert compare(plain, spoilt).error == compare(spoilt, plain).error == math.inf
    assert compare(spoilt, spoilt.copy()).error == 0


def test_a_label_that_rounding_tips_is_a_tie_and_any_other_is_a_fault():
    labels = np.arange(1000) % 7
    tipped = with_change(labels, 10, 1)
    assert compare(labels, tipped, [tipped]).status == "match"
    assert compare(labels, with_change(labels, 11, 1), [tipped]).status == "differ"
    assert compare(labels, tipped, [tipped], limit=Limit(0, False)).status == "differ"


def test_the_default_limit_follows_the_noise_and_a_given_one_does_not():
    expected = normal(500)
    noisy, again = (expected + normal(500, seed=seed) * 1e-3 for seed in (1, 2))
    assert compare(expected, noisy).status == "differ"
    assert compare(expected, noisy, [again]).status == "match"
    assert compare(expected, noisy, [again], limit=Limit(1e-4, follows_noise=False)).status == "differ"
    assert compare(expected, expected * 1.02, [again]).status == "differ"


def test_a_fault_that_hides_in_a_quantised_models_noise_shows_in_the_mean():
    def run(seed, bias=0):
        spikes = 1 + 8 * (np.arange(4000) % 500 == 0)
        return normal(4000) + 0.02 * normal(4000, seed=seed) * spikes + bias

    trials = [run(seed) for seed in range(2, 6)]
    assert {compare(run(1), run(seed), trials).status for seed in range(6, 26)} == {"match"}
    found = compare(run(1), run(6, bias=0.04), trials)
    assert found.error < found.limit
    assert "differs throughout its 4,000 places" in found.mismatch
    usual = {"y": run(6, bias=0.04)}
    assert not compare(run(1), usual["y"], trials, as_usual=lambda: usual).differs
    assert compare(run(1), run(6, bias=-0.04), trials, as_usual=lambda: usual).differs


def test_an_output_that_is_all_rounding_proves_nothing():
    zero, other, trial = (normal(8, seed=seed) * 1e-8 for seed in range(3))
    assert compare(zero, other, [trial]).status == "not checked"
    assert compare(zero, other + 0.01, [trial]).status == "differ"


@pytest.mark.parametrize("by", [0, 1e-6, 1e-2])
def test_maps_and_sequences_are_judged_like_the_same_numbers_in_a_tensor(by):
    expected = np.array([[0.9, 0.1, 1e-9], [0.2, 0.3, 0.5]])
    found = with_change(expected, (0, 2), by)
    maps = [[dict(zip("abc", row, strict=True)) for row in each.tolist()] for each in (expected, found)]
    assert compare(*maps).error == compare(list(expected), list(found)).error == compare(expected, found).error
    assert compare(*maps).differs == (by > 1e-4)
    assert compare(*maps).mismatch.endswith("[0, 'c']" if by > 1e-4 else "")


def test_other_keys_lengths_and_texts_differ():
    assert "keys" in compare([{"a": 0.5}], [{"b": 0.5}]).mismatch
    assert compare([np.ones(2), np.ones(3)], [np.ones(3), np.ones(2)]).differs
    assert compare(np.array(["a", "b"], object), np.array(["a", "c"], object)).differs


@pytest.mark.parametrize(
    "inputs",
    [
        {"attention_mask": np.array([[1, 1, 1, 0, 0]])},
        {"src_key_padding_mask": np.array([[False, False, False, True, True]])},
        {"mask": np.array([[[[0, 0, 0, -1e9, -1e9]]]], np.float32)},
    ],
)
def test_padded_positions_do_not_count(inputs):
    expected, padding = normal(1, 5, 8), Padding.of(inputs)
    assert compare(expected, with_change(expected, (0, 4), np.nan), padding=padding).status == "match"
    assert compare(expected, with_change(expected, (0, 2), 0.1), padding=padding).status == "differ"


def test_a_mask_with_holes_is_no_padding():
    expected, padding = normal(1, 5, 8), Padding.of({"mask": np.array([[1, 0, 1, 0, 1]])})
    assert compare(expected, with_change(expected, (0, 1), 0.1), padding=padding).differs


def test_outputs_are_matched_by_name_and_the_rest_are_named():
    a, b = normal(3), normal(3, seed=1)
    comparator = Comparator({"a": a, "b": b})
    assert comparator.compare({"b": b, "a": a}).status == "match"
    assert comparator.compare({"b": a, "a": b}).status == "differ"
    assert comparator.compare({"a": a, "c": b}).notes == ("the output 'b' is called 'c'",)
    assert comparator.compare({"a": a, "b": b.astype(np.float64)}).notes == ("the output 'b' is float64, not float32",)
    assert comparator.compare({"a": a, "b": b, "more": normal(2)}).notes == ("the output 'more' is extra",)
    lacking = comparator.compare({"a": a})
    assert (lacking.status, lacking.missing, lacking.needing_all().status) == ("match", ("b",), "differ")
    assert comparator.compare({"a": -a}).status == "differ"


@given(
    arrays.arrays(
        st.sampled_from(["f2", "f4", "f8", "i8", "u1", "?", "c8"]), arrays.array_shapes(min_dims=0, min_side=0)
    )
)
def test_any_array_matches_its_copy(array):
    assert compare(array, array.copy()).error == 0


@given(arrays.arrays("f4", arrays.array_shapes(), elements=st.floats(-1e6, 1e6, width=32)), st.data())
def test_no_limit_is_looser_than_one_on_the_largest_value(array, data):
    place = tuple(data.draw(st.integers(0, size - 1)) for size in array.shape)
    assert compare(array, with_change(array, place, 1e-3 * max(1, np.abs(array).max()))).differs
