import numpy as np
import pandas as pd
import pytest

import perflab
from perflab.timing.caveats import Values


def value_findings(values):
    seen = Values()
    for name, value in values.items():
        seen.add(name, value)
    return seen.findings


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
        (pd.Series([1, 2], ["p", "q"]), pd.Series([1, 2], ["q", "p"]), True),
        (pd.DataFrame({"a": [0.1 * 3], "s": "x"}), pd.DataFrame({"a": [0.3], "s": "x"}), False),
        (pd.DataFrame({"big": [1e9], "small": [0.1]}), pd.DataFrame({"big": [1e9], "small": [0.2]}), True),
        ((10**6, 0.5), (10**6, 0.6), True),
        (np.array([-1e9, 1.0, 2.0, -3.0]), np.array([-1e9, 2.0, 1.0, -3.0]), True),
        (np.sin(np.pi), 0.0, False),
    ],
)
def test_different_values_are_noticed(one, other, differ):
    assert bool(value_findings({"a": one, "b": other})) == differ


def test_an_unconsumed_iterator_is_noticed():
    assert "not timed" in value_findings({"lazy": map(str, [1])})[0]


def test_a_buffer_that_the_next_rival_fills_again_is_compared_as_it_was():
    seen, out = Values(), np.zeros(4)
    seen.add("add", {"result": np.add(2, 3, out=out)})
    seen.add("multiply", {"result": np.multiply(2, 3, out=out)})
    assert seen.statuses == {"add": "match", "multiply": "differ"}


def test_values_that_cannot_be_compared_are_not_called_a_match():
    seen = Values()
    for name in "ab":
        seen.add(name, object())
    assert set(seen.statuses.values()) == {"not checked"}


def test_the_plot_gives_no_plain_verdict_to_a_rival_with_another_value():
    result = perflab.compare({"a": lambda: 1, "b": lambda: 2}, 0.01)
    assert result.plot().axes[1].texts[1].get_text().endswith(", other value")
