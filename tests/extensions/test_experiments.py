"""`ablate`, `bisect`, `tune` and `sweep` on the other engines."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import perflab
from perflab.commands.tune import moves, search
from perflab.engines.example import Bound, example_of
from perflab.engines.protocol import Settings
from perflab.engines.registry import find_engine
from perflab.engines.server import WorkerServer
from perflab.models.rewriting import Rewrites
from perflab.workers.worker import Worker
from perflab.workloads.traffic import Requests, Service
from perflab.workloads.workload import Workload, start_workload
from tests.support import paddle_models
from tests.support.models import RELU, saved
from tests.support.recipes import run_recipe

pytestmark = pytest.mark.frameworks


@pytest.fixture(scope="module")
def cnn(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("paddle") / "cnn"
    subprocess.run([sys.executable, paddle_models.__file__, prefix], check=True, capture_output=True)
    return prefix.with_suffix(".json")


def serves_alike(name, model, settings, inputs=None, setup=""):
    """The engine takes concurrent requests, and its plain code gives what it does. Returns that code."""
    with Worker(600) as worker:
        worker.ask(WorkerServer.start, find_engine(name))
        if inputs is None:
            (spec,) = worker.ask(WorkerServer.inputs, model)
            shape = [size if isinstance(size, int) else 2 for size in spec.shape]
            inputs = {spec.name: np.random.default_rng(0).normal(size=shape).astype("f")}
        worker.ask(WorkerServer.load, model, settings)
        worker.call(start_workload, Service(inputs, concurrency=3))
        assert len(worker.ask(Workload.turn, Requests(6, range(6), [inputs] * 6), True)[0].times) == 6
        expected = next(iter(worker.ask(WorkerServer.outputs, inputs).values()))
        code = worker.ask(WorkerServer.recipe, model, settings, str(model))
    assert run_recipe(code, inputs, setup)[0] == pytest.approx(expected, abs=1e-5)
    return code


def test_openvinos_code():
    settings = Settings(threads=1, options={"static": True}, shapes={"x": (2, 4)})
    code = serves_alike(
        "openvino", saved(RELU), settings, setup="import os\nos.environ['OPENVINO_TELEMETRY_OPTOUT'] = '1'\n"
    )
    assert "reshape({0: [2, 4]})" in code
    assert "'INFERENCE_NUM_THREADS': '1'" in code


def test_paddles_code(cnn):
    code = serves_alike("paddle", cnn, Settings(("silu_fuse_pass",), ("inplace_pass",), 2, "basic", {"onednn": False}))
    for call in ("delete_pass('inplace_pass')", "threads(2)", "level(1)", "disable_onednn()", "['silu_fuse_pass']"):
        assert call in code


def test_torchs_code(tmp_path):
    setup = "import torch\ntorch.manual_seed(0)\nmodel = torch.nn.Linear(4, 3).eval()\n"
    with torch.random.fork_rng():
        exec(setup, made := {})
    inputs = {"input": np.ones((2, 4), "f")}
    staged = find_engine("torch").stage(Bound(made["model"], example_of(made["model"], inputs)), tmp_path)
    assert "set_num_threads(1)" in serves_alike("torch", staged, Settings(threads=1), inputs, setup)


def test_tune_tries_every_engine_that_takes_the_model(monkeypatch):
    monkeypatch.setattr(moves.Moves, "later", [])
    monkeypatch.setattr(search, "_MOST_FINAL_RUNS", 0)
    monkeypatch.setattr("perflab.timing.process_races._MOST_RUNS", 3)
    tried = perflab.tune(saved(RELU), budget=3600, threads=1).tables["search"]
    assert set(tried["engine"]) == {"onnxruntime", "openvino"}
    assert tried["ratio"].notna().all()
    assert "openvino, threads 1, static=true" in list(tried["variant"])


def test_bisect_sees_inside_a_paddle_program(cnn, monkeypatch):
    """The fault is a rewrite that turns the ReLU into a sigmoid."""
    collect = Rewrites._collect

    def spoilt(rewrites):
        collect(rewrites)
        for file in rewrites._folder.glob("*/model.json"):
            file.write_text(file.read_text().replace('"1.relu"', '"1.sigmoid"'))

    monkeypatch.setattr(Rewrites, "_collect", spoilt)
    result = perflab.bisect(cnn, on="fuse_reshapes", level="none", options={"onednn": False})
    assert (list(result.frame["pass"]), result.meta["avoid"]["on"]) == (["fuse_reshapes"], [])
    assert f"{result.meta['tensor']!r}, from relu" in result.findings[1]


def test_ablate_on_paddle(cnn):
    ours = ["fuse_reshapes", "inplace_views"]
    frame = perflab.ablate(cnn, budget=1, options={"onednn": False}, level="none", off=ours).frame
    assert frame[["pass", "owner"]].to_numpy().tolist() == [["inplace_pass", "paddle"]]
    assert frame["ratio"][0] > 0


def test_a_module_is_swept_over_batch_sizes():
    result = perflab.sweep(torch.nn.Linear(4, 3), inputs=torch.ones(1, 4), batch=3, budget=0.01, threads=1)
    assert result.frame[["model", "batch", "verdict"]].to_numpy().tolist() == [["Linear", 3, "baseline"]]
    assert result.tables["inputs"]["sizes"].tolist() == ["3x4"]
