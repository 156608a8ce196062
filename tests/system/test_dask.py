"""A sweep on a real scheduler and two worker processes, which see none of the user's files."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client

import perflab
from perflab import PerflabError
from perflab.commands.sweep import dispatch
from tests.support.models import RELU, saved
from tests.support.waiting import unfinished, wait_until

pytestmark = pytest.mark.system
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(tmp_path):
    (away := tmp_path / "away").mkdir()
    with contextlib.ExitStack() as stack:

        def start(*words):
            environment = os.environ | {"TMPDIR": str(away)}
            process = subprocess.Popen([sys.executable, "-m", "dask", *words, *LOOPBACK], cwd=away, env=environment)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        file = away / "scheduler.json"
        address = json.loads(wait_until(lambda: file.exists() and file.read_text().endswith("}") and file.read_text()))[
            "address"
        ]
        workers = {name: start("worker", address, "--no-nanny", "--nthreads", "2", "--name", name) for name in "ab"}
        client = stack.enter_context(Client(address, set_as_default=False, timeout=300))
        client.wait_for_workers(2, timeout=300)
        yield address, client, workers


def test_a_killed_worker_loses_and_doubles_no_point(cluster, monkeypatch):
    address, client, workers = cluster
    monkeypatch.setattr(dispatch, "_CHUNK_BYTES", 32)
    monkeypatch.setattr(dispatch, "_CONNECT_S", 120)
    model = saved(RELU)
    names = {place: each["name"] for place, each in client.scheduler_info()["workers"].items()}

    def kill_one():
        wait_until(unfinished)
        model.unlink()
        busy = wait_until(lambda: [place for place, tasks in client.processing().items() if tasks])
        workers[names[busy[0]]].kill()
        return len(busy), len(unfinished())

    variants = {"default": {}, "plain": {"level": "none"}}
    with ThreadPoolExecutor(1) as helper:
        killed = helper.submit(kill_one)
        result = perflab.sweep(model, address, batch=[1, 2, 3, 4], variants=variants, budget=0.05, threads=1)
    busy, done = killed.result()
    assert (busy, len(client.nthreads())) == (1, 1)
    assert done < 4
    assert result.frame[["batch", "variant"]].to_numpy().tolist() == [
        [n, each] for n in (1, 2, 3, 4) for each in variants
    ]
    assert result.frame["median_s"].notna().all()
    assert set(result.frame["host"]) == set(result.tables["hosts"]["host"])
    assert len(result.tables["transfers"]) == 1

    again = perflab.sweep(saved(RELU, "renamed.onnx"), client, budget=0.05, threads=1)
    assert (again.frame["verdict"].tolist(), len(again.tables["transfers"])) == (["baseline"], 0)
    assert client.status == "running"


def test_a_scheduler_that_is_not_there(monkeypatch):
    monkeypatch.setattr(dispatch, "_CONNECT_S", 1)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(PerflabError, match="Can't reach a Dask scheduler"):
            perflab.sweep(saved(RELU), f"tcp://127.0.0.1:{unused.getsockname()[1]}")
