import pytest

import perflab
from perflab import PerflabError
from perflab.profiling.foreign import definition
from tests.support.profiles import counted

TWINS = """
class A:
    def run(self): clock.now += 1
class B:
    def run(self): clock.now += 2
def first(): A().run()
def main(): first(); B().run()
"""


def test_callers_and_callees_have_the_figures_of_those_calls():
    result, columns = counted(), ["function", "calls", "total_s", "share"]
    assert sorted(perflab.callers("leaf", result)[columns].values.tolist()) == [
        ["main", 2, 6, 0.5],
        ["step", 2, 6, 0.5],
    ]
    assert perflab.callees("main", result)[columns].values.tolist() == [["step", 1, 9, 9 / 16], ["leaf", 2, 6, 6 / 16]]
    assert perflab.callers("main", result).empty
    assert perflab.callers(result=result).equals(perflab.callers("leaf", result))


@pytest.mark.parametrize("spelling", ["A.run", "program.py:3", "program.py:A.run"])
def test_one_of_several_with_a_name(spelling):
    assert list(perflab.callers(spelling, counted(TWINS))["function"]) == ["first"]


def test_the_function_itself_and_the_latest_profile():
    def inner():
        pass

    perflab.profile(lambda: inner(), "calls")
    perflab.time(int, 0.01)
    assert list(perflab.callers(inner)["function"]) == ["<lambda>"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: perflab.callers("run", counted(TWINS)), "Say which: 'B.run', 'A.run'"),
        (lambda: perflab.callees("mian", counted()), "Did you mean 'main'"),
        (lambda: perflab.callers("f"), "no result of `profile` yet"),
        (lambda: perflab.callers("f", perflab.time(int, 0.01)), "not a profile"),
        (lambda: perflab.view("snakevis", counted()), "Did you mean 'snakeviz'"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(PerflabError, match=message):
        call()


def test_a_running_line_leads_to_its_function(tmp_path):
    source = "class A:\n    @staticmethod\n    def f():\n        def g():\n            return 1\n        return g\n"
    source += "if 1:\n    async def f():\n        return 2\n"
    file = tmp_path / "m.py"
    file.write_text(source)
    found = [definition(str(file), name, line) for name, line in [("f", 2), ("f", 6), ("g", 5), ("f", 9), ("h", 9)]]
    assert found == [(2, "A.f"), (2, "A.f"), (4, "A.f.<locals>.g"), (8, "f"), None]
