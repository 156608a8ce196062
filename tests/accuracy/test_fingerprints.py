import base64

import numpy as np
import pytest

from perflab.accuracy.comparator import Comparator
from perflab.accuracy.fingerprints import compare_fingerprints, fingerprints_in, fingerprints_table, take_fingerprints
from perflab.accuracy.metrics.max_error import Limit

RNG = np.random.default_rng(0)
INPUTS = {"x": np.arange(4, dtype=np.float32)}
DENSE = RNG.standard_normal((64, 300)).astype(np.float32)
MASKED = np.where(np.arange(300) % 2, DENSE, -1e9).astype(np.float32)
IDS = np.arange(30000, 31000)


def taken(value, inputs=INPUTS):
    return fingerprints_in(fingerprints_table(list(take_fingerprints(inputs, Comparator({"y": value})))))


def status(before, after):
    return compare_fingerprints(taken(before), taken(after), Limit()).status


def numbers(fingerprints):
    return np.frombuffer(base64.b64decode(fingerprints[0].projections), "<f4")


@pytest.mark.parametrize("value", [DENSE, MASKED, DENSE[0, :1], DENSE * 1e-3])
def test_rounding_passes(value):
    assert status(value, value * (1 + 1e-6 * RNG.standard_normal(value.shape)).astype(np.float32)) == "match"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (DENSE, -DENSE),
        (DENSE, DENSE * 1.01),
        (DENSE, DENSE[::-1]),
        (DENSE, DENSE.T),
        (DENSE, np.where(DENSE.max() == DENSE, np.nan, DENSE)),
        (MASKED, np.where(MASKED > -1e9, MASKED + 0.1, MASKED)),
        (IDS, IDS + (IDS == 30500)),
        (np.array(["a", "b"], object), np.array(["b", "a"], object)),
        ([{0: 0.2, 1: 0.8}], [{0: 0.8, 1: 0.2}]),
    ],
)
def test_another_answer_differs(before, after):
    assert status(before, after) == "differ"


def test_other_inputs_or_no_fingerprints_prove_nothing():
    other = taken(DENSE, {"x": INPUTS["x"] + 1})
    assert {compare_fingerprints(each, taken(DENSE), Limit()).status for each in (other, [])} == {"not checked"}


def test_a_fingerprint_is_small_and_unrelated_to_that_of_the_same_output_on_other_inputs():
    assert len(repr(taken(DENSE))) < 600
    value = np.array([0.73], np.float32)
    lengths = [np.linalg.norm(numbers(taken(value, {"x": INPUTS["x"] + shift}))[:32]) for shift in range(20)]
    assert max(lengths) > 1000 * min(lengths)


def test_the_method_still_gives_what_was_stored():
    (now,) = taken(np.arange(6, dtype=np.float32).reshape(2, 3) / 7)
    assert (now.inputs, now.form) == ("49e91c558e034758", "ddb5c4a3a7a628b0")
    np.testing.assert_allclose(numbers([now])[[0, 1, 32]], [0.20042963, 0.018359656, -0.036319684], rtol=1e-6)
