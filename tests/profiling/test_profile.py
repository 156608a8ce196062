import asyncio
import bdb
import json
import random
import sys
import threading
import time

import coverage
import numpy as np
import psutil
import pytest

import perflab
from perflab import PerflabError
from perflab.profiling import modes

# It needs the right to attach to a process.
NATIVE = pytest.param("native", marks=pytest.mark.system)
MODES = pytest.mark.parametrize("mode", ["sample", "calls", "lines", "memory", NATIVE])
TIMED = pytest.mark.parametrize("mode", ["sample", "calls", "lines", NATIVE])


def nap():
    time.sleep(0.2)


def state():
    hooks = sys.getprofile(), threading.getprofile(), sys.gettrace(), id(nap.__code__)
    threads = [each for each in threading.enumerate() if "perflab" in each.name]
    spies = [each for each in psutil.Process().children() if "py-spy" in each.name()]
    return sys.getswitchinterval(), hooks, threads, spies, random.getstate()


@TIMED
def test_the_code_runs_once_and_only_its_frames_show(mode):
    calls = []
    result = perflab.profile(lambda: (calls.append(1), nap()), mode)
    assert calls == [1]
    assert {"function", "file", "line", "self_s", "total_s", "calls"} <= set(result.frame)
    python = result.frame[result.frame["line"] > 0]
    assert set(python["function"]) == {"<lambda>", "nap"}
    assert set(python["file"]) == {"tests/profiling/test_profile.py"}


@TIMED
def test_a_with_block_is_rooted_where_it_stands(mode):
    with perflab.Profiler(mode=mode, name="mine") as profiler:
        nap()
    stacks = profiler.result.tables["stacks"]
    assert set(stacks.loc[stacks["depth"] == 0, "function"]) - {"<unattributed>"} == {
        "test_a_with_block_is_rooted_where_it_stands"
    }
    assert perflab.load("mine").id == profiler.result.id


@TIMED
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
    before = state()
    with pytest.raises(ZeroDivisionError):
        perflab.profile(lambda: (bytearray(10**7), nap(), 1 / 0), mode)
    assert state() == before
    assert "<lambda>" in set(perflab.last().frame["function"])


@TIMED
def test_a_coroutine_function_is_awaited(mode):
    async def fetch():
        await asyncio.sleep(0.15)
        nap()

    assert {"fetch", "nap", "<awaiting>"} <= set(perflab.profile(fetch, mode).frame["function"])


def test_library_paths_are_short():
    frame = perflab.profile(lambda: (np.linalg.norm(np.ones(3)), json.dumps([])), "calls").frame
    assert {"numpy/linalg/_linalg.py", "json/encoder.py"} <= set(frame["file"])


@pytest.mark.system
@MODES
def test_recursion_5000_deep_is_recorded_shown_and_exported(mode):
    def descend(depth):
        return descend(depth - 1) if depth else (bytearray(10**7), nap())

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(6000)
    try:
        result = perflab.profile(lambda: descend(5000), mode)
    finally:
        sys.setrecursionlimit(limit)
    assert len(result._repr_html_()) < 300_000
    assert perflab.diff(result, result).frame["verdict"].eq("unclear").all()
    if mode == "native":
        assert "thousands deep" in result.findings[0]
        return
    assert result.tables["stacks"]["depth"].max() > 5000
    assert "drawn once" in repr(result)
    assert "descend" in perflab.view("snakeviz", result)._repr_html_()
    assert result.frame["function"].iloc[0] in result.export("deep.dot").read_text()
    for file in ("deep.folded", "deep.speedscope.json"):
        assert result.export(file).stat().st_size < 1_000_000
        assert "descend" in set(perflab.load(file).frame["function"])


@MODES
def test_every_view_takes_every_mode(mode):
    def outer():
        kept = np.ones(10**6)
        nap()
        return kept

    result = perflab.profile(outer, mode)
    assert result.findings[-1] == result.meta["distortion"] == modes.MODES[mode].distortion
    assert list(perflab.callees("outer")["function"])
    assert "outer" in set(perflab.callers("ones" if mode == "memory" else "nap", result)["function"])
    for part in ("table", "flame", "graph", "snakeviz"):
        assert "outer" in repr(perflab.view(part))
    assert result.tables["packages"]["share"].sum() == pytest.approx(1) == result.frame["share"].sum()
    assert result.plot().axes[0].patches
    assert perflab.diff(result, result.id).plot().axes[0].patches
    assert repr(perflab.load(result.id)) == repr(result)


@pytest.mark.system
@pytest.mark.parametrize("inner", ["sample", "calls", "lines", "memory"])
@pytest.mark.parametrize("outer", ["sample", "calls", "lines", "memory"])
def test_nested_profiles_work_or_say_why_not(outer, inner):
    def work():
        return bytearray(10**7), nap()

    before = state()
    refused = outer == inner != "sample" or {outer, inner} == {"calls", "memory"}
    with perflab.Profiler(outer) as profiler:
        if refused:
            with pytest.raises(PerflabError, match=r"[Aa]nother profiler"):
                perflab.profile(work, inner)
            work()
        else:
            assert "work" in set(perflab.profile(work, inner).frame["function"])
    assert "work" in set(profiler.result.frame["function"])
    assert state() == before


def test_samplers_that_overlap_leave_the_interpreter_as_it_was():
    before = state()
    first, second = perflab.Profiler().__enter__(), perflab.Profiler().__enter__()
    first.__exit__()
    second.__exit__()
    assert state() == before


@pytest.mark.parametrize("mode", ["sample", "calls", "memory", "lines"])
def test_a_coverage_tool_goes_on_working(mode):
    def covered():
        return bytearray(10**7), nap()

    def after():
        return 1

    tool = coverage.Coverage(data_file=None, include=[__file__])
    with tool.collect():
        try:
            outcome = set(perflab.profile(covered, mode).frame["function"])
        except PerflabError as error:
            outcome = str(error)
        after()
    assert ("a coverage tool" if mode == "lines" else "covered") in outcome
    assert after.__code__.co_firstlineno + 1 in tool.get_data().lines(__file__)


@pytest.mark.parametrize("mode", ["sample", "calls", "memory", "lines"])
def test_a_debugger_goes_on_working(mode):
    def watched():
        return bytearray(10**7), nap()

    class Debugger(bdb.Bdb):
        def user_call(self, frame, arguments):
            seen.add(frame.f_code.co_name)

    def session():
        try:
            with perflab.Profiler(mode) as profiler:
                watched()
                sys.settrace(None)  # Stepping through the making of the tables would take long.
        except PerflabError as error:
            return str(error)
        return set(profiler.result.frame["function"])

    seen = set()
    assert ("a debugger" if mode == "lines" else "watched") in Debugger().runcall(session)
    assert ("watched" in seen) == (mode != "lines")


@pytest.mark.parametrize(("mode", "module"), [("lines", "line_profiler"), ("memory", "memray")])
def test_a_missing_profiler_gives_the_install_command(mode, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(PerflabError, match=r'pip install "perflab\[profilers\]"'):
        perflab.profile(nap, mode)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: perflab.profile(3), "must be a function"),
        (lambda: perflab.profile(nap, "cals"), "Did you mean 'calls'"),
        (lambda: perflab.Profiler().result, "once its `with` block has ended"),
        (lambda: perflab.profile(lambda: perflab.profile(nap, "calls"), "calls"), "Another profiler"),
        (lambda: perflab.profile(nap, functions=[nap]), "names what --mode lines times"),
        (lambda: perflab.profile(nap, "lines", functions=len), "'len' has no Python code"),
        (lambda: perflab.profile(nap, "lines", functions="json.lodas"), "no function 'json.lodas'"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(PerflabError, match=message):
        call()
