"""`time` and `compare` on real code. Nothing here depends on how long anything takes."""

import asyncio
import gc
import itertools
import time

import pytest

import perflab
from perflab import PerflabError
from perflab.core.awaiting import drive
from perflab.core.snippet import Snippet
from perflab.timing import turns
from perflab.timing.benchmarks import FunctionBenchmark
from perflab.timing.rounds import CodeRace
from perflab.timing.tables import race_tables
from tests.support.plugins import register
from tests.support.simulation import Clock

BRIEF = 0.02
COLUMNS = "variant median_s p95_s samples ratio ratio_low ratio_high verdict p90_s p99_s throughput_per_s cpu_s first_s"


def cell(source, **variables):
    return Snippet(source, "<cell>", variables, "cell")


def fails_at(call, error):
    calls = itertools.count(1)

    def function():
        if next(calls) >= call:
            raise error

    return function


def test_the_frame_and_the_raw_samples():
    result = perflab.compare({"one": lambda: 1, "two": lambda: 2}, BRIEF)
    assert set(COLUMNS.split()) <= set(result.frame)
    assert result.frame["verdict"][0] == "baseline"
    samples = result.tables["samples"]
    assert list(samples[~samples["warmup"]].groupby("variant")["time_s"].median()) == pytest.approx(
        list(result.frame["median_s"])
    )
    assert "'two' and 'one' return different values: the value differs." in result.findings[0]


@pytest.mark.parametrize("enabled", [True, False])
def test_the_garbage_collector_stays_as_the_user_has_it(enabled):
    seen = set()
    (gc.enable if enabled else gc.disable)()
    try:
        perflab.time(lambda: seen.add(gc.isenabled()), BRIEF)
        seen.add(gc.isenabled())
    finally:
        gc.enable()
    assert seen == {enabled}


def test_awaitables_are_awaited():
    finished = []

    async def fetch():
        await asyncio.sleep(0)
        finished.append(1)
        return 7

    result = perflab.compare({"a": fetch, "b": lambda: fetch(), "plain": lambda: 7}, BRIEF)
    assert len(finished) > result.frame["calls"][:2].sum() > 0
    assert "different values" not in " ".join(result.findings)


def test_blocks_see_the_variables_but_not_each_others_assignments():
    source = """
shared = x + 10
# --- first
x = x + 1
y = 1
seen.add(("first", x, shared, tuple(x for _ in "a")))
# --- second
x += 5
seen.add(("second", x, "y" in globals()))
del x
# --- setup
shared += 1
"""
    snippet = cell(source, x=1, seen=set())
    result = perflab.compare(snippet, BRIEF)
    assert list(result.frame["variant"]) == ["first", "second"]
    assert snippet.variables["seen"] == {("first", 2, 12, (2,)), ("second", 6, False)}
    assert snippet.variables.keys() == {"x", "seen"}
    assert snippet.variables["x"] == 1


def test_a_marker_inside_a_string_is_text():
    result = perflab.compare(cell('# --- a ---\ns = """\n# --- no\n"""\n#--- b\ns = "\\n# --- no\\n"'), BRIEF)
    assert list(result.frame["variant"]) == ["a", "b"]
    assert "different values" not in " ".join(result.findings)


@pytest.mark.parametrize(
    ("code", "cause"), [("1 / 0", "ZeroDivisionError"), ("1 +", "SyntaxError"), ("return 1", "SyntaxError")]
)
def test_a_block_that_raises_is_a_failed_row_and_the_others_go_on(code, cause):
    result = perflab.compare(cell(f"# --- a\n1\n# --- bad\n{code}\n# --- c\n1"), BRIEF)
    assert list(result.frame["verdict"] == "failed") == [False, True, False]
    assert result.frame["ratio"].notna().tolist() == [True, False, True]
    detail = result.tables["failures"]["detail"][0]
    assert cause in detail
    assert "line 4" in detail
    assert "perflab" not in detail


def test_a_late_failure_of_the_baseline_leaves_the_others_their_times():
    result = perflab.compare({"a": fails_at(3, ValueError("late")), "b": int}, BRIEF)
    assert list(result.frame["verdict"]) == ["failed", "unclear"]
    assert result.frame["median_s"].notna().tolist() == [False, True]
    assert "The baseline failed" in " ".join(result.findings)


def test_an_interrupt_goes_on_and_the_samples_are_kept():
    # With the sleep, each round calls it once, and no race stops before its twelfth round.
    interrupt = fails_at(8, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        perflab.compare({"a": int, "b": lambda: (time.sleep(0.02), interrupt())}, budget=1000, margin=0)
    kept = perflab.load(perflab.last().id)
    assert (kept.frame["samples"] > 0).all()
    assert "Interrupted" in " ".join(kept.findings)


class Device:
    """Launching work takes a microsecond; the work takes its time when someone waits for it."""

    def __init__(self):
        self.clock, self.queued = Clock(), 0.0

    def launch(self):
        self.clock.now += 1e-6
        self.queued += 1e-3

    def wait(self):
        self.clock.now, self.queued = self.clock.now + self.queued, 0.0


DEVICE = Device()


def device_in_use():
    return DEVICE.wait if DEVICE.clock.now else None


@pytest.mark.parametrize("hook", ["none", "own", "extension"])
def test_a_device_is_waited_for_around_each_sample(hook, tmp_path, monkeypatch):
    DEVICE.__init__()
    if hook == "extension":
        register(tmp_path, monkeypatch, "perflab.devices", f"fake = {__name__}:device_in_use")
    monkeypatch.setattr(turns, "find_devices", turns.find_devices.__wrapped__)
    sync = DEVICE.wait if hook == "own" else None
    race = CodeRace({"a": FunctionBenchmark(DEVICE.launch)}, 0.05, 0.005, sync, clock=DEVICE.clock)
    drive(race.run())
    row = race_tables(race.measurements, 0.005)["summary"].iloc[0]
    assert list(row[["first_s", "median_s"]]) == pytest.approx([1e-6 if hook == "none" else 1.001e-3] * 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: perflab.time(int, 0), "budget must be a positive"),
        (lambda: perflab.time(int, -1), "budget must be a positive"),
        (lambda: perflab.time(int, float("nan")), "budget must be a positive"),
        (lambda: perflab.time(int, margin=5), "share below 1"),
        (lambda: perflab.time("1 + 1"), "must be a function"),
        (lambda: perflab.compare({"a": int}), "two or more"),
        (lambda: perflab.compare([int, int]), "dict of functions"),
        (lambda: perflab.compare({1: int, "1": int}), "Two functions are called '1'"),
        (lambda: perflab.compare(cell("# --- setup\n1\n# --- a\n1")), "two or more blocks"),
        (lambda: perflab.compare(cell("# --- a\n1\n# --- a\n2")), "Two blocks are called 'a'"),
        (lambda: perflab.compare(cell("# --- a\n1\n# --- b\n# nothing")), "'b' has no code"),
        (lambda: perflab.time(cell("# --- a\n1\n# --- b\n2")), "use `compare`"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(PerflabError, match=message):
        call()


def test_a_function_that_returns_a_future():
    # gather needs a current loop, which an earlier asyncio.run would have taken away.
    with asyncio.Runner():
        result = perflab.time(lambda: asyncio.gather(asyncio.sleep(0), asyncio.sleep(0)), BRIEF)
    assert result.frame["verdict"][0] == "baseline"


def test_an_update_in_place_reaches_neither_the_notebook_nor_a_rival():
    snippet = cell("# --- a\nxs += [1]\n# --- b\nassert xs == [0]", xs=[0])
    assert "failed" not in set(perflab.compare(snippet, BRIEF).frame["verdict"])
    assert snippet.variables["xs"] == [0]


def test_a_block_may_hold_what_only_a_module_can():
    source = """from __future__ import annotations
from math import *
n = 0
def bump(by: Undefined):
    global n
    n += by
bump(pi)
assert n == pi"""
    assert perflab.time(cell(source), BRIEF).frame["verdict"][0] == "baseline"


def test_threads_that_spin_between_calls_are_reported(monkeypatch):
    monkeypatch.setattr("time.process_time", itertools.count().__next__)
    assert "still spinning" in " ".join(perflab.compare({"a": int, "b": int}, BRIEF).findings)
    monkeypatch.setattr("time.process_time", float)
    assert "still spinning" not in " ".join(perflab.compare({"a": int, "b": int}, BRIEF).findings)
