import functools
import heapq

import numpy as np
import pandas as pd
import pytest

import perflab
from perflab.timing.caveats import Caveats


def clauses(functions, first_s=None, median_s=None):
    """The calls are real, and their times are given."""
    caveats, even = Caveats(), dict.fromkeys(functions, 1e-3)
    for name, function in functions.items():
        with caveats.first_call(name, function):
            value = function()
        caveats.returned(name, value)
    for name, function in functions.items():
        with caveats.later_calls(name):
            function()
    return [each.clause for each in caveats.found(even | (first_s or {}), even | (median_s or {}), False)]


class Holder:
    def __init__(self):
        self.items = [3, 1, 2]


@pytest.mark.parametrize(
    ("data", "change"),
    [
        (list(range(10**5, 0, -1)), lambda data: data.sort()),
        (np.arange(10.0**5), lambda data: np.negative(data, out=data).sum()),
        ({"a": 1}, lambda data: data.update(b=2)),
        ({1}, lambda data: data.add(2)),
        (pd.DataFrame({"a": [2, 1]}), lambda data: data.__setitem__("a", [1, 2])),
        ([[2, 1]], lambda data: data[0].sort()),
        (Holder(), lambda data: data.items.sort()),
    ],
)
def test_a_change_to_shared_data_is_noticed(data, change):
    (clause,) = clauses({"reads": lambda: id(data), "writes": lambda: change(data)})
    assert clause.startswith("'writes' changes data")


def test_copies_and_output_buffers_are_fair():
    xs, a, out = [3, 1, 2], np.ones(4), np.zeros(4)
    assert not clauses({"heap": lambda: heapq.nsmallest(1, xs), "sort": lambda: sorted(xs)})
    assert not clauses({"new": lambda: a + a, "out": lambda: np.add(a, a, out=out)})
    assert not clauses({"add": lambda: np.add(a, 2, out=out), "times": lambda: np.multiply(a, 3, out=out)})


def test_a_cache_is_noticed_though_it_was_filled_before():
    @functools.cache
    def total(count):
        return sum(range(count))

    total(5)
    assert clauses({"plain": lambda: 10, "cached": lambda: total(5)}) == [
        "'cached' is answered from the cache of total()"
    ]
    assert not clauses({"plain": lambda: 10, "cleared": lambda: (total.cache_clear(), total(5), total(5))})


def test_a_cache_of_ones_own_shows_in_the_object_that_it_returns():
    memo = {5: [1, 2]}
    functions = {"plain": lambda: [1, 2], "memo": lambda: memo[5]}
    assert "the same object" in clauses(functions, median_s={"memo": 1e-6}, first_s={"memo": 1e-5})[0]
    assert not clauses(functions)


def test_a_slow_first_call_matters_only_if_it_would_undo_the_lead():
    functions = {"a": list, "b": list}
    assert clauses(functions, {"b": 3e-3}, {"b": 1e-4}) == ["'b' is quick only after its first call"]
    assert not clauses(functions, {"a": 1, "b": 3e-3}, {"a": 1, "b": 1e-4})
    assert not clauses(functions, {"b": 5e-5}, {"a": 1e-6, "b": 1e-7})


def test_the_caveat_stands_beside_the_verdict_and_other_values_come_first():
    xs = list(range(2000, 0, -1))
    result = perflab.compare({"copy": lambda: sorted(xs)[:2], "in place": lambda: xs.sort() or xs[:3]}, budget=0.01)
    assert result.frame.loc[1, ["outputs", "caveat"]].tolist() == ["differ", "'in place' changes xs"]
    result.frame.loc[1, ["verdict", "ratio", "ratio_low", "ratio_high"]] = "faster", 0.5, 0.49, 0.51
    lead = " ".join(str(result).split("\n\n")[1].split())
    assert lead.startswith("The values differ")
    assert lead.endswith("'in place' takes less time, but gives another value, so that is no speed-up.")
    result.frame["outputs"] = "match"
    assert "as fast as 'copy', but 'in place' changes xs." in " ".join(str(result).split())
