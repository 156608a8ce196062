"""Work in child processes. Each case is a script, since a spawned child imports the main module."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import perflab
from perflab.render.views import view_of

SCRIPT = """
import concurrent.futures, multiprocessing, subprocess, sys, threading, time
import perflab

def work(number):
    until = time.process_time() + 0.3
    while time.process_time() < until: sum(range(1000))
    return number * 2

def state(_):
    for thread in [each for each in threading.enumerate() if "perflab" in each.name]:
        thread.join()
    return round(sys.getswitchinterval(), 5)

if __name__ == "__main__":
    before = multiprocessing.process.BaseProcess.start
    {before}
    with perflab.Profiler({mode!r}, name="job"):
        {inside}
    assert multiprocessing.process.BaseProcess.start is before
    {after}
"""
POOL = "pool = multiprocessing.get_context({!r}).Pool(2)"
MAP = "assert pool.map(work, range(4), 1) == [0, 2, 4, 6]"
JOBLIB = "import joblib; assert joblib.Parallel(2)(map(joblib.delayed(work), range(4))) == [0, 2, 4, 6]"


def profiled(inside, before="", after="", mode="sample"):
    Path("job.py").write_text(SCRIPT.format(before=before, inside=inside, after=after, mode=mode))
    os.mkdir("scratch")
    done = subprocess.run(
        [sys.executable, "job.py"],
        capture_output=True,
        text=True,
        env=os.environ | {"TMPDIR": os.path.abspath("scratch")},
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert not [each for each in os.listdir("scratch") if "perflab" in each]
    return perflab.load("job")


def assert_sampled(result):
    workers = result.tables["processes"].query("sampled")
    lanes = set(result.tables["stacks"].query("function == 'work'")["thread"])
    assert lanes
    assert lanes <= set(workers["process"])
    assert result.tables["processes"]["cpu_s"].sum() > 1.1
    assert view_of(result).lead.startswith("`work` (job.py, line 7) takes")
    assert "waiting" not in repr(result)
    assert "By process" in repr(result)


@pytest.mark.parametrize(
    "method", ["fork", *(pytest.param(each, marks=pytest.mark.system) for each in ("spawn", "forkserver"))]
)
def test_a_pools_workers_are_sampled_and_left_as_they_were(method):
    after = "assert pool.map(state, range(4), 1) == [0.005] * 4; pool.terminate()"
    assert_sampled(profiled(f"{POOL.format(method)}; {MAP}", after=after))


@pytest.mark.system
@pytest.mark.parametrize(
    "inside",
    [
        f"{POOL.format('fork')}; {MAP}; pool.terminate()",
        JOBLIB,
        "with concurrent.futures.ProcessPoolExecutor(2) as e: list(e.map(work, range(4)))",
    ],
    ids=["killed", "joblib", "executor"],
)
def test_other_pools(inside):
    assert_sampled(profiled(inside))


@pytest.mark.system
@pytest.mark.parametrize(("before", "inside"), [(POOL.format("fork"), MAP), (JOBLIB, JOBLIB)], ids=["pool", "joblib"])
def test_workers_that_were_there_before_are_read_from_outside(before, inside):
    assert_sampled(profiled(inside, before, after="globals().get('pool') and pool.terminate()"))


@pytest.mark.system
def test_a_spawned_worker_beside_a_file_with_a_librarys_name():
    Path("asyncio.py").write_text("raise SystemExit('the wrong one')")
    assert_sampled(profiled(f"{POOL.format('spawn')}; {MAP}; pool.terminate()"))


@pytest.mark.system
def test_without_py_spy_those_get_their_cpu_time_and_the_cure():
    before = f"import perflab.profiling.children as c; c.find_spy = lambda: None; {POOL.format('fork')}"
    result = profiled(MAP, before, after="pool.terminate()")
    assert not result.tables["processes"]["sampled"].any()
    assert result.tables["processes"]["cpu_s"].sum() > 1.1
    assert "'profilers' extra" in view_of(result).lead


@pytest.mark.parametrize("mode", ["sample", pytest.param("calls", marks=pytest.mark.system)])
def test_another_program_gets_its_cpu_time_and_is_not_called_waiting(mode):
    result = profiled(
        "subprocess.run([sys.executable, '-c', 'import time\\nwhile time.process_time() < 0.5: pass'])", mode=mode
    )
    assert result.tables["processes"]["cpu_s"].sum() == pytest.approx(0.5, abs=0.1)
    assert "Child processes computed for" in view_of(result).lead
    assert "has no stacks of that work" in view_of(result).lead
    assert "waiting" not in repr(result)


def test_a_child_that_only_sleeps_is_waited_for():
    result = perflab.profile(lambda: subprocess.run(["sleep", "0.3"]))
    assert "spent waiting" in " ".join(result.findings)
