import numpy as np
import pandas as pd
import pytest

from perflab.timing.values import value_findings


@pytest.mark.parametrize(
    ("one", "other", "differ"),
    [
        (0.1 + 0.2, np.float32(0.3), False),
        ([1, 2], np.array([1, 2]), False),
        (10**9, 10**9 + 1, True),
        (10**30, 10**30 + 1, True),
        (np.ones(3), np.ones(4), True),
        (float("nan"), float("nan"), False),
        ({"a": np.ones(2)}, {"a": np.zeros(2)}, True),
        (["a", np.ones(2)], ["a", np.ones(2)], False),
        ("a", "b", True),
        (None, [1], True),
        ({1}, {1}, False),
        (pd.DataFrame({"a": ["x", None]}), pd.DataFrame({"a": ["x", None]}), False),
        (pd.DataFrame({"a": ["x"]}), pd.DataFrame({"a": ["y"]}), True),
        (object(), object(), False),
    ],
)
def test_different_values_are_noticed(one, other, differ):
    assert bool(value_findings({"a": one, "b": other})) == differ


def test_an_unconsumed_iterator_is_noticed():
    assert "not timed" in value_findings({"lazy": map(str, [1])})[0]
