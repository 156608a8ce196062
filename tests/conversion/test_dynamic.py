import numpy as np
import pytest

from perflab import PerflabError
from perflab.conversion.dynamic import read_dynamic, resized

ARRAYS = {"ids": np.array([[1, 2, 3]]), "length": np.array([3])}


@pytest.mark.parametrize(
    ("given", "axes"),
    [
        ({"ids": {0: "b", 1: "n"}}, {"ids": {0: "b", 1: "n"}}),
        ({"ids": "0:b, -1:n"}, {"ids": {0: "b", 1: "n"}}),
        ({"ids": [0, 1]}, {"ids": {0: "batch", 1: "ids_1"}}),
        ({0: "b"}, {"ids": {0: "b"}, "length": {0: "b"}}),
        ({"": "1"}, {"ids": {1: "axis_1"}}),
        ({"x": 0}, {"ids": {0: "batch"}}),
    ],
)
def test_spellings(given, axes):
    assert read_dynamic(given, ARRAYS, ["x", "y"]) == axes


@pytest.mark.parametrize(
    ("given", "cause"),
    [({"idz": [0]}, "Did you mean 'ids'"), ({"ids": [2]}, "no axis 2"), ({"ids": "batch"}, "Write dynamic")],
)
def test_faults(given, cause):
    with pytest.raises(PerflabError, match=cause):
        read_dynamic(given, ARRAYS)


def test_another_size_repeats_the_examples_own_values():
    assert resized(ARRAYS["ids"], (1, 5)).tolist() == [[1, 2, 3, 1, 2]]
