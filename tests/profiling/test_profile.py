import asyncio
import json
import random
import sys
import threading
import time

import numpy as np
import pytest

import perflab
from perflab import PerflabError
from perflab.profiling.counter import CallCounter
from perflab.profiling.launch import launch
from perflab.profiling.summary import summarise
from tests.support.simulation import Clock

MODES = pytest.mark.parametrize("mode", ["sample", "calls"])


def nap():
    time.sleep(0.15)


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def numbers():
    yield from range(5)


@MODES
def test_the_code_runs_once_and_only_its_frames_show(mode):
    calls = []
    result = perflab.profile(lambda: (calls.append(1), nap()), mode)
    assert calls == [1]
    assert {"function", "file", "line", "self_s", "total_s", "calls"} <= set(result.frame)
    python = result.frame[result.frame["line"] > 0]
    assert set(python["function"]) == {"<lambda>", "nap"}
    assert set(python["file"]) == {"tests/profiling/test_profile.py"}


@MODES
def test_a_with_block_is_rooted_where_it_stands(mode):
    with perflab.Profiler(mode=mode, name="mine") as profiler:
        nap()
    stacks = profiler.result.tables["stacks"]
    assert set(stacks.loc[stacks["depth"] == 0, "function"]) == {"test_a_with_block_is_rooted_where_it_stands"}
    assert perflab.load("mine").id == profiler.result.id


@MODES
def test_threads_are_seen_but_not_one_that_was_idle_throughout(mode):
    release, waiting = threading.Event(), threading.Event()
    idle = threading.Thread(target=lambda: (waiting.set(), release.wait()), name="idle")
    idle.start()
    waiting.wait()
    nap()
    with perflab.Profiler(mode) as profiler:
        worker = threading.Thread(target=nap, name="worker")
        worker.start()
        worker.join()
    release.set()
    idle.join()
    stacks = profiler.result.tables["stacks"]
    assert set(stacks["thread"]) == {"MainThread", "worker"}
    assert stacks[stacks["thread"] == "worker"].iloc[0]["function"] == "nap"


@MODES
def test_an_exception_goes_on_and_the_process_is_as_it_was(mode):
    def state():
        hooks = sys.getprofile(), threading.getprofile()
        return (
            sys.getswitchinterval(),
            hooks,
            [each for each in threading.enumerate() if "perflab" in each.name],
            random.getstate(),
        )

    before = state()
    with pytest.raises(ZeroDivisionError):
        perflab.profile(lambda: (nap(), 1 / 0), mode)
    assert state() == before
    assert "nap" in set(perflab.last().frame["function"])


@MODES
def test_a_coroutine_function_is_awaited(mode):
    async def fetch():
        await asyncio.sleep(0.15)
        nap()

    assert {"fetch", "nap", "<awaiting>"} <= set(perflab.profile(fetch, mode).frame["function"])


def test_calls_are_counted_exactly():
    frame = perflab.profile(lambda: (fibonacci(10), list(numbers()), sorted([2, 1])), "calls").frame
    assert frame.set_index("function")["calls"].to_dict() == {
        "<lambda>": 1,
        "fibonacci": 177,
        "numbers": 1,
        "sorted": 1,
    }


def test_counted_time_goes_to_the_function_that_spent_it():
    clock = Clock()

    def inner():
        clock.now += 2

    def outer():
        clock.now += 1
        inner()
        inner()

    counter = CallCounter(clock)
    counter.start()
    launch(outer)
    frame = summarise(counter.stop(), "test", "calls").frame.set_index("function")
    assert frame.loc[["outer", "inner"], ["self_s", "total_s"]].to_numpy().tolist() == [[1, 5], [4, 4]]


def test_library_paths_are_short():
    frame = perflab.profile(lambda: (np.linalg.norm(np.ones(3)), json.dumps([])), "calls").frame
    assert {"numpy/linalg/_linalg.py", "json/encoder.py"} <= set(frame["file"])


def test_deep_recursion_is_shown():
    def descend(depth):
        return descend(depth - 1) if depth else nap()

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(4000)
    try:
        result = perflab.profile(lambda: descend(3000))
    finally:
        sys.setrecursionlimit(limit)
    assert result.tables["stacks"]["depth"].max() > 3000
    assert "are not drawn" in result._repr_html_()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: perflab.profile(3), "must be a function"),
        (lambda: perflab.profile(nap, "cals"), "Did you mean 'calls'"),
        (lambda: perflab.Profiler().result, "once its `with` block has ended"),
        (lambda: perflab.profile(lambda: perflab.profile(nap, "calls"), "calls"), "Another profiler"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(PerflabError, match=message):
        call()
