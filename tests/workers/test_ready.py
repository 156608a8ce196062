"""Workers forked from a server are as good as fresh ones, and the server does no harm while it waits."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

import perflab
from perflab.core.machine import CpuReading
from perflab.engines.registry import find_engine
from perflab.runner.context import open_context
from perflab.workers import ready
from perflab.workers.worker import WorkerError
from tests.support.models import RELU, saved
from tests.support.processes import has_ended, servers, workers_alive
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere each worker is a fresh Python.")


@pytest.fixture(autouse=True)
def no_server_yet():
    ready.end_servers()


def in_worker(function, preload=None):
    with open_context("test", 60) as context:
        return (context.pool.spawn(preload=preload) if preload else context.pool.fresh(find_engine())).call(function)


@pytest.fixture
def library(tmp_path, monkeypatch):
    """A module for a server to import."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return tmp_path / "some_library.py", ready.Preload(("importlib:import_module", "some_library"))


def test_each_worker_is_a_new_process_with_the_engine_imported():
    def about():
        return os.getpid(), os.getppid(), "onnxruntime" in sys.modules

    first, second = in_worker(about), in_worker(about)
    assert first[0] != second[0]
    assert first[1:] == second[1:] == (servers().pop().pid, True)


def test_between_commands_there_is_only_a_sleeping_server_with_no_model():
    before = workers_alive()
    perflab.run(model := saved(RELU), budget=0.01)
    (server,) = servers()
    assert workers_alive() == before
    wait_until(lambda: server.status() == psutil.STATUS_SLEEPING)
    assert (server.num_threads(), server.open_files(), server.cwd()) == (1, [], "/")
    assert not [each for each in server.memory_maps() if model.name in each.path]


def test_a_worker_has_the_surroundings_of_the_moment(tmp_path, monkeypatch):
    in_worker(os.getpid)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert in_worker(lambda: os.getcwd()) == os.getcwd()
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    # As the process started with it, which is when native libraries read theirs.
    assert b"OMP_NUM_THREADS=7" in in_worker(lambda: Path("/proc/self/environ").read_bytes())
    cores = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, {min(cores)})
        assert in_worker(lambda: os.sched_getaffinity(0)) == {min(cores)}
    finally:
        os.sched_setaffinity(0, cores)
    assert len(servers()) == 1


def test_an_upgraded_library_gets_a_new_server(library):
    file, preload = library
    for version in (1, 2):
        file.write_text(f"VERSION = {version}")
        assert in_worker(lambda: sys.modules["some_library"].VERSION, preload) == version


@pytest.mark.parametrize(
    "source", ["import threading; threading.Thread(target=threading.Event().wait).start()", "raise SystemExit"]
)
def test_an_import_that_starts_a_thread_or_fails_is_left_to_a_fresh_python(library, source):
    file, preload = library
    file.write_text(source)
    assert [in_worker(lambda: os.getppid(), preload) for _ in range(2)] == [os.getpid()] * 2
    assert not servers()


def test_an_idle_server_ends_and_the_next_command_starts_another(monkeypatch):
    monkeypatch.setattr(ready, "IDLE_S", 2)
    server = psutil.Process(in_worker(lambda: os.getppid()))
    wait_until(lambda: has_ended(server))
    assert in_worker(lambda: 1) == 1


def test_a_server_outlives_the_thread_that_started_it():
    parents = []
    (thread := threading.Thread(target=lambda: parents.append(in_worker(lambda: os.getppid())))).start()
    thread.join()
    assert [in_worker(lambda: os.getppid())] == parents


def test_a_crash_is_named_and_a_killed_server_is_replaced():
    with pytest.raises(WorkerError, match="SIGABRT"):
        in_worker(lambda: os.abort())
    with pytest.raises(WorkerError, match="SIGKILL"):
        in_worker(lambda: (os.kill(os.getppid(), 9), threading.Event().wait()))
    assert in_worker(lambda: 1) == 1


def test_a_workers_time_is_not_taken_for_another_programs():
    def spin():
        while os.times().user < 0.3:
            sum(range(10_000))

    in_worker(os.getpid)
    before = CpuReading.take()
    in_worker(spin)
    assert CpuReading.take().ours - before.ours >= 0.3


def test_server_and_suspended_worker_die_with_a_killed_parent_whose_child_lives_on():
    script = (
        "import os; from perflab.engines.pool import EnginePool; from perflab.engines.registry import find_engine\n"
        "worker = EnginePool(60, lambda: None).fresh(find_engine())\n"
        "pids = worker.call(lambda: (os.getpid(), os.getppid())); worker.suspend()\n"
        "if os.fork(): print(*pids, flush=True)\n"
        "os.read(0, 1); os._exit(0)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        left = [psutil.Process(int(pid)) for pid in parent.stdout.readline().split()]
        parent.kill()
        assert len(left) == 2
        wait_until(lambda: all(map(has_ended, left)))
