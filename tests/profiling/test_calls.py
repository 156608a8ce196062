"""The exact mode. CI runs this file on the newest Python too, where the hooks are built on sys.monitoring."""

import random
import sys
import threading
import time

import pytest

import perflab
from perflab.profiling import tally
from tests.support.profiles import by_function, counted, finding

KINDS = """
import contextlib
def fibonacci(n): return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
def numbers(): yield from range(5)
def unfinished():
    yield 1
    yield 2
def fails(): raise ValueError
async def pause():
    for _ in range(3): await asyncio.sleep(0)
def chatter():
    for _ in range(5):
        print('a line', flush=True)
        time.sleep(0.1)
"""


def test_counts_in_a_kernel_are_exact(kernel):
    kernel.run(KINDS)
    kernel.run(
        "%%perflab profile --mode calls\n"
        "fibonacci(10); list(numbers()); sorted([2, 1]); [1].pop(); {1: 2}.pop(1)\n"
        "g = unfinished(); next(g); g.close()\n"
        "for _ in range(4):\n"
        "    with contextlib.suppress(ValueError): fails()\n"
        "    with contextlib.suppress(TypeError): len(1)\n"
        "await pause()\n"
        "t = threading.Thread(target=fibonacci, args=(5,)); t.start(); t.join()\n"
    )
    calls = kernel.value("perflab.last().frame.groupby('qualified')['calls'].sum().to_dict()")
    wanted = {"fibonacci": 177 + 15, "numbers": 1, "unfinished": 1, "fails": 4, "pause": 1, "sorted": 1, "dict.pop": 1}
    assert {name: calls.get(name) for name in wanted} == wanted
    assert kernel.value("perflab.callers('fails')[['function', 'line', 'calls']].values.tolist()") == [
        ["<module>", 4, 4]
    ]
    assert kernel.value("perflab.last().frame.set_index('function')['primitive_calls']['fibonacci'].item()") == 2
    assert kernel.value("perflab.callers('pause')['source'].tolist()") == ["await pause()"]
    assert kernel.value("__import__('sys').version_info[:2]") == sys.version_info[:2]


@pytest.mark.parametrize(
    "cell", ["%%perflab profile --mode calls\nchatter()", "%perflab profile --mode calls chatter()"]
)
def test_the_kernels_own_threads_take_no_time_from_a_function_that_prints(kernel, cell):
    """This is where cProfile goes wrong from Python 3.12 on. No load makes a sleep shorter than asked."""
    kernel.run(KINDS)
    kernel.run(cell)
    rows = kernel.value("perflab.last().frame.set_index('function')[['calls', 'total_s']].T.to_dict('list')")
    assert set(rows) == {"<module>", "chatter", "print", "sleep"}
    assert [rows[name][0] for name in ("chatter", "print", "sleep")] == [1, 5, 5]
    assert rows["chatter"][1] >= rows["sleep"][1] >= 0.5


def test_time_goes_to_the_function_that_spent_it():
    frame = counted().frame.set_index("qualified")
    columns = ["calls", "self_s", "total_s", "self_per_call_s", "total_per_call_s"]
    assert frame.loc[["main", "Model.step", "leaf"], columns].to_numpy().tolist() == [
        [1, 1, 16, 1, 16],
        [1, 3, 9, 3, 9],
        [4, 12, 12, 3, 3],
    ]


def test_mutual_recursion_counts_once():
    frame = counted(
        """
        def even(n): clock.now += 1; n and odd(n - 1)
        def odd(n): clock.now += 2; even(n - 1)
        def main(): even(4); even(0)
        """
    ).frame.set_index("function")
    columns = ["calls", "primitive_calls", "self_s", "total_s", "total_per_call_s"]
    assert frame.loc[["even", "odd"], columns].to_numpy().tolist() == [[4, 2, 4, 8, 4], [2, 1, 4, 6, 6]]


@pytest.mark.parametrize("seed", range(3))
def test_figures_stay_exact_when_there_are_too_many_stacks_to_keep(monkeypatch, seed):
    rng = random.Random(seed)
    source = "def main(): f0(7); sorted(range(2), key=f1)\n"
    for number in range(6):
        calls = "; ".join(f"f{other}(n - 1)" for other in rng.sample(range(6), 3))
        source += f"def f{number}(n):\n    clock.now += {number + 1}\n    if n > 0: {calls}; abs(n)\n    return n\n"
    whole = counted(source)
    monkeypatch.setattr(tally, "MOST_NODES", 20)
    bounded = counted(source)
    assert len(bounded.tables["stacks"]) <= 40 < len(whole.tables["stacks"])
    for name in ("functions", "edges"):
        assert sorted(bounded.tables[name].fillna(0).values.tolist()) == sorted(
            whole.tables[name].fillna(0).values.tolist()
        )
    assert bounded.tables["stacks"]["self_s"].sum() == whole.frame["self_s"].sum()


def test_a_thread_for_each_job_takes_bounded_memory():
    def job():
        pass

    def work():
        for _ in range(300):
            thread = threading.Thread(target=job)
            thread.start()
            thread.join()

    result = perflab.profile(work, "calls")
    assert by_function(result.frame, "calls")["job"] == 300
    assert len(result.tables["threads"]) <= tally.MOST_THREADS + 2


def test_a_busy_thread_that_was_there_before_is_named():
    go, done, end = threading.Event(), threading.Event(), threading.Event()

    def serve():
        go.wait()
        until = time.thread_time() + 0.02
        while time.thread_time() < until:
            pass
        done.set()
        end.wait()

    thread = threading.Thread(target=serve, name="pool")
    thread.start()
    result = perflab.profile(lambda: (go.set(), done.wait()), "calls")
    end.set()
    thread.join()
    assert "'pool' are not counted" in finding(result, "--mode sample, which")


def test_a_hook_that_was_taken_away_is_reported():
    assert "ended early" in perflab.profile(lambda: sys.setprofile(None), "calls").findings[0]
