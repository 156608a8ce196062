"""A child that is forked during a recording runs as it would with no perflab, and leaves its parent's things alone."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import perflab

SCRIPT = '''
import json, multiprocessing, os, signal, sys, threading
import perflab

def state():
    hooks = sys.getprofile(), sys.gettrace(), threading.getprofile(), signal.getsignal(signal.SIGINT), work.__code__
    hooks += sys.unraisablehook, sys.modules["importlib._bootstrap"]._find_and_load
    return repr([hooks, len(sys.meta_path), round(sys.getswitchinterval(), 5), os.fstat(1).st_ino])

def report(name):
    with open(name, "w") as file:
        json.dump([before, state()], file)

def outlive():
    """The default mode samples this one for as long as the profile lasts."""
    over.wait()
    for thread in set(threading.enumerate()) - {{threading.current_thread()}}:
        thread.join()
    report("started")

def work():
    if not os.fork():
        report("forked")
        perflab.step()
        with perflab.Profiler("calls", name="child's own"):
            pass
        {ending}
    assert os.wait()[1] == 0
    multiprocessing.get_context("fork").Process(target=outlive).start()
    with perflab.span("report"):
        report("parent")
    return [bytearray(100_000) for _ in range(100)]

over = multiprocessing.get_context("fork").Event()
before, parent = state(), os.getpid()
result = {call}
if os.getpid() == parent:
    over.set()
    troubles = "missing", "py-spy ended", "ended early", "Never ended"
    assert len(result.frame) and not any(words in each for each in result.findings for words in troubles)
'''
CALLS = [
    *(f"perflab.profile(work, {mode!r})" for mode in ("sample", "calls", "lines", "memory", "native")),
    "perflab.trace(work)",
    "perflab.convert(work, profile=True)",
]


@pytest.mark.system
@pytest.mark.parametrize(("call", "ending"), [*((call, "sys.exit()") for call in CALLS), (CALLS[-1], "return")])
def test_a_child_is_unhooked_and_stores_nothing_of_its_parents(call, ending):
    Path("script.py").write_text(SCRIPT.format(call=call, ending=ending))
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    for name in ("forked", "started"):
        before, after = json.loads(Path(name).read_text())
        assert after == before
    before, during = json.loads(Path("parent").read_text())
    assert during != before
    names = list(perflab.runs()["name"])
    assert "child's own" in names
    assert len(names) == len(set(names)) == 2 + ("convert" in call)


@pytest.mark.system
@pytest.mark.parametrize("command", ["profile", "trace"])
def test_the_program_shows_one_result_for_a_script_that_forks(command):
    Path("script.py").write_text("import os\nif os.fork():\n    assert os.wait()[1] == 0\n")
    done = subprocess.run([sys.executable, "-m", "perflab", command, "script.py"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count(" id ") == len(perflab.runs()) == 1


def test_a_child_that_unwinds_leaves_the_workers_and_their_folder():
    script = """
import os, sys
from perflab.engines.server import WorkerServer
from perflab.runner.context import open_context
with open_context("test", 60) as context:
    worker = context.cache.staging.spawn()
    if not os.fork():
        sys.exit()
    assert os.wait()[1] == 0
    assert context.folder.is_dir() and worker.ask(WorkerServer.peak_memory)
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 0
