import sys
from pathlib import Path

import numpy as np

import perflab
from tests.support.profiles import counted, finding


def test_one_function_dominates():
    text = finding(counted(), "dominates")
    assert text.startswith("leaf (program.py:2) dominates, with 75% of the time.")
    assert "would take 38% less" in text


def test_a_library_function_that_dominates_is_traced_to_your_own():
    Path("job.folded").write_text("main (job.py:1);fit (job.py:5);svd (numpy/linalg.py:9) 9\nmain (job.py:1) 1\n")
    assert "mostly on behalf of fit (job.py:5)" in finding(perflab.load("job.folded"), "dominates")


def test_an_even_profile_has_nothing_to_say_but_its_distortion():
    source = "".join(f"def f{n}(): clock.now += 1\n" for n in range(3)) + "def main(): f0(); f1(); f2()"
    result = counted(source)
    assert result.findings == [result.meta["distortion"]]


def test_a_cheap_function_that_is_called_too_often_is_named_with_its_caller():
    result = counted(
        """
        def look_up(): clock.now += 1e-6
        def often():
            for _ in range(18_000): look_up()
        def seldom():
            for _ in range(2_000): look_up()
        def main(): often(); seldom()
        """
    )
    assert finding(result, "is cheap").startswith(
        "look_up (program.py:2) is cheap, at 1.0 µs a call, but is called 20,000 times, "
        "90% of them from often (program.py:3)."
    )


def test_time_in_imports_is_named_by_package(tmp_path, monkeypatch):
    (tmp_path / "heavy_thing").mkdir()
    (tmp_path / "heavy_thing/__init__.py").write_text("from . import part")
    (tmp_path / "heavy_thing/part.py").write_text("import time; time.sleep(0.2)")
    monkeypatch.syspath_prepend(tmp_path)
    result = perflab.profile(lambda: __import__("heavy_thing"))
    del sys.modules["heavy_thing"], sys.modules["heavy_thing.part"]
    assert "goes to imports (heavy_thing " in finding(result, "imports")
    assert result.tables["packages"]["package"][0] == "imports"


def test_time_rolls_up_by_package():
    result = perflab.profile(lambda: (np.ones(3).sum(), sorted([1]), Path("a").name), "calls")
    assert set(result.tables["packages"]["package"]) == {"own code", "numpy", "standard library"}
    packages = result.tables["stacks"].set_index("function")["package"]
    assert (packages["sorted"], packages["sum"], packages["reduce"]) == ("own code", "numpy", "numpy")
