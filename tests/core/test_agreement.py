import math

import numpy as np
import pytest

from perflab.core.agreement import max_error

A = np.array


@pytest.mark.parametrize(
    ("reference", "other", "error"),
    [
        (A([1.0, -4.0]), A([2.0, -4.0]), 0.25),
        ([A([100.0]), A([1.0])], [A([101.0]), A([1.5])], 0.5),
        (A([0.0]), A([0.25]), 0.25),
        (A([200], np.uint8), A([250], np.uint8), 0.25),
        (A([True, False]), A([True, True]), 1),
        (A([math.nan, math.inf, 2]), A([math.nan, math.inf, 3]), 0.5),
        (A([1.0]), A([math.nan]), math.inf),
        (A([math.inf]), A([-math.inf]), math.inf),
        (np.ones((2, 1)), np.ones(2), math.inf),
        (np.ones((0, 3)), np.ones((0, 3)), 0),
        (A(["a"], object), A(["b"], object), math.inf),
        ([{"cat": 0.5}], [{"cat": 0.75}], 0.5),
        ([A(1)], [A(1), A(1)], math.inf),
    ],
)
def test_max_error(reference, other, error):
    assert max_error(reference, other) == error
