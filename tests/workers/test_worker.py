import os
import subprocess
import sys

import numpy as np
import psutil
import pytest

from perflab.engines.registry import find_engine
from perflab.engines.server import WorkerServer
from perflab.runner.context import open_context
from perflab.workers.worker import Worker, WorkerError


def test_an_exception_leaves_the_worker_usable():
    with Worker(60) as worker:
        with pytest.raises(WorkerError, match="ZeroDivisionError") as caught:
            worker.call(lambda: 1 / 0)
        assert "Traceback" in caught.value.log
        assert worker.call(lambda: os.getpid()) != os.getpid()


def test_keywords_reach_the_worker():
    with open_context("test", 60) as context:
        assert context.pool.started(find_engine()).call(lambda a, b=0: (a, b), 1, b=2) == (1, 2)


def test_telemetry_is_switched_off_in_the_worker(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    with Worker(60) as worker:
        worker.ask(WorkerServer.start, find_engine())
        assert worker.call(lambda: os.environ["ORT_DISABLE_TELEMETRY"]) == "1"
    assert "ORT_DISABLE_TELEMETRY" not in os.environ


def test_peak_memory_is_the_workers_own():
    ballast = np.ones(50_000_000)
    with Worker(60) as worker:
        before = worker.ask(WorkerServer.peak_memory)
        worker.call(lambda: len(b"x" * 100_000_000))
        assert before < ballast.nbytes / 2
        assert worker.ask(WorkerServer.peak_memory) - before == pytest.approx(100_000_000, rel=0.1)


def test_a_suspended_worker_dies_with_a_parent_that_is_killed():
    script = (
        "import os; from perflab.workers.worker import Worker\n"
        "worker = Worker(60); pid = worker.call(lambda: os.getpid()); worker.suspend()\n"
        "print(pid, flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    # Where nothing reaps orphans, the dead worker stays listed as a zombie.
    for _ in range(300):
        if not psutil.wait_procs([worker], 0.1)[1] or worker.status() == psutil.STATUS_ZOMBIE:
            return
    worker.kill()
    pytest.fail("The worker outlived its parent.")


def test_a_spare_worker_that_is_needed_during_a_race_is_woken():
    with open_context("test", 20) as context:
        pid = context.pool.reader().call(lambda: os.getpid())
        with context.pool.suspended():
            assert context.pool.reader().call(lambda: os.getpid()) == pid
