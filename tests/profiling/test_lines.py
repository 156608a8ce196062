import functools
import time

import pytest

import perflab
from perflab import PerflabError


def helper(n):
    return sum(i for i in range(n))


@functools.cache
def cached(n):
    return n + 1


class Layer:
    def __call__(self):
        return self.forward()

    def forward(self):
        for _ in range(3):
            helper(2)
        time.sleep(0.2)
        if self is None:
            raise AssertionError


def hits(result, function):
    lines = result.tables["lines"].query("function == @function")
    return dict(zip(lines["source"].str.strip(), lines["hits"], strict=True))


def test_each_line_has_its_hits_and_time():
    result = perflab.profile(Layer(), "lines")
    assert list(hits(result, "forward").values()) == [0, 4, 3, 1, 1, 0]
    assert "time.sleep(0.2)" in set(result.tables["lines"].query("total_s >= 0.2")["source"].str.strip())
    assert "raise AssertionError" in repr(perflab.view("lines"))


def test_your_own_functions_are_timed_unless_some_are_named():
    layer = Layer()

    def work():
        layer()

    assert set(perflab.profile(work, "lines").tables["lines"]["function"]) == {"work", "forward", "helper"}
    assert set(perflab.profile(work, "lines", functions=[helper]).tables["lines"]["function"]) == {"work", "helper"}


@pytest.mark.parametrize("named", [Layer, Layer(), Layer().forward, functools.partial(Layer.forward, None)])
def test_a_function_may_be_named_in_many_ways(named):
    assert hits(perflab.profile(Layer().__call__, "lines", functions=named), "forward")["helper(2)"] == 3


def test_a_decorated_function_is_timed_and_put_back():
    code = cached.__wrapped__.__code__
    assert hits(perflab.profile(lambda: cached(time.time()), "lines", functions=cached), "cached")["return n + 1"] == 1
    assert cached.__wrapped__.__code__ is code


def test_a_with_block_has_its_own_lines():
    """This holds a private name of line_profiler."""
    with perflab.Profiler("lines") as profiler:
        for number in range(5):
            helper(number)
    assert hits(profiler.result, "test_a_with_block_has_its_own_lines")["helper(number)"] == 5
    assert "helper" in repr(perflab.view("lines"))


def test_a_named_function_that_never_ran_is_reported():
    assert "helper never ran" in perflab.profile(lambda: None, "lines", functions=helper).findings[0]


def test_another_mode_has_no_lines():
    with pytest.raises(PerflabError, match="--mode lines"):
        perflab.view("lines", perflab.profile(lambda: helper(1), "calls"))


def test_past_a_number_of_functions_the_nearest_are_timed(monkeypatch):
    monkeypatch.setattr("perflab.profiling.lines._MOST_FOLLOWED", 2)
    source = "def far(): pass\ndef near(): far()\ndef main(): near()"
    exec(compile(source, "program.py", "exec"), scope := {})
    result = perflab.profile(scope["main"], "lines")
    assert set(result.tables["lines"]["function"]) == {"main", "near"}
    assert "Only the nearest" in " ".join(result.findings)
