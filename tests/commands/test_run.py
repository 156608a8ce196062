"""`run` on the real engine, in real workers."""

import hashlib
import os
import tempfile
import threading
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest

import perflab
from perflab import PerflabError
from perflab.engines import registry
from perflab.engines.server import WorkerServer
from perflab.runner import group
from perflab.workers.worker import Worker
from perflab.workloads.workload import Workload
from tests.support.models import RELU, model, saved
from tests.support.plugins import register
from tests.support.processes import workers_alive

BRIEF = 0.01


def scaled(factor):
    return f"g (float[N,4] x) => (float[N,4] y) <float k = {{{factor}}}> {{ y = Mul(x, k) }}"


@pytest.fixture(autouse=True)
def nothing_is_left_behind(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    children, threads = workers_alive(), set(threading.enumerate())
    yield
    assert workers_alive() <= children
    assert set(threading.enumerate()) <= threads
    assert not list((tmp_path / "scratch").iterdir())


@pytest.fixture
def turns(monkeypatch):
    """For each turn: the process that played it, and how many of its rivals' were not suspended."""
    sampled, awake = [], set()
    ask, suspend, resume = Worker.ask, Worker.suspend, Worker.resume

    def watched_ask(worker, method, *arguments):
        if method is WorkerServer.load:
            awake.add(worker)
        if method is Workload.turn:
            sampled.append((worker._process.pid, sum(other.alive for other in awake - {worker})))
        return ask(worker, method, *arguments)

    monkeypatch.setattr(Worker, "ask", watched_ask)
    monkeypatch.setattr(Worker, "suspend", lambda worker: (suspend(worker), awake.discard(worker)))
    monkeypatch.setattr(Worker, "resume", lambda worker: (resume(worker), awake.add(worker)))
    return sampled


def test_the_main_job(transformer, turns):
    digest = hashlib.sha256(transformer.read_bytes()).digest()
    variants = {"default": {}, "unfused": {"off": ["ReshapeFusion"]}, "idle": {"off": ["ConvBNFusion"], "threads": 1}}
    result = perflab.run(transformer, variants, shapes={"sequence": 8}, budget=BRIEF)
    frame = result.frame.set_index("variant")
    assert list(frame.index) == list(variants)
    assert frame["verdict"].iloc[0] == "baseline"
    assert (frame["max_error"] < 1e-5).all()
    figures = ["median_s", "p90_s", "p95_s", "p99_s", "throughput_per_s", "cpu_s", "load_s", "first_s"]
    assert (frame[[*figures, "peak_rss_bytes", "ratio_low"]] > 0).all().all()
    assert (frame.loc["idle", "threads"], frame["workers"].min() >= 3) == (1, True)
    assert len({pid for pid, _ in turns} - {os.getpid()}) == frame["workers"].sum()
    assert {rivals_awake for _, rivals_awake in turns} == {0}
    assert result.tables["samples"].groupby("round")["variant"].nunique().ge(2).all()
    assert result.tables["changes"].set_index(["variant", "op"]).loc[("unfused", "Concat"), "after"] == 8
    findings = " ".join(result.findings)
    assert "'idle' changed nothing in the executed graph: ConvBNFusion doesn't fire on this model." in findings
    assert "Assumed batch = 1." in findings
    assert perflab.load(result.id).meta == result.meta
    assert hashlib.sha256(transformer.read_bytes()).digest() == digest


@pytest.mark.system
def test_a_wrong_variant_keeps_its_timings_and_is_held_to_the_model_as_given():
    variants = {"near": {"model": model(scaled(2.0001))}, "far": {"model": saved(scaled(3), "far.onnx")}}
    result = perflab.run(model(scaled(2)), variants, inputs=np.ones((1, 4), np.float32), budget=BRIEF)
    assert list(result.frame["max_error"]) == pytest.approx([5e-5, 0.5], rel=0.01)
    assert list(result.frame["verdict"]) == ["baseline", "wrong"]
    assert result.frame["ratio"].notna().all()
    assert "--no-check" in result.findings[0]


@pytest.mark.system
@pytest.mark.parametrize(
    "other",
    ["g (float[N,4] z) => (float[N,4] y) { y = Relu(z) }", "g (float[N,4] x) => (float[4,N] y) { y = Transpose(x) }"],
)
def test_a_different_model_needs_no_check(other):
    variants = {"a": {}, "b": {"model": model(other)}}
    with pytest.raises(PerflabError, match=r"'b' is a different model.*--no-check \(check=False\)"):
        perflab.run(model(RELU), variants, budget=BRIEF)
    result = perflab.run(model(RELU), variants, shapes={"x": (2, 4)}, budget=BRIEF, check=False)
    assert result.frame["max_error"].isna().all()
    assert result.frame["ratio"].notna().all()


def test_random_outputs_need_no_check():
    with pytest.raises(PerflabError, match=r"random.*--no-check"):
        perflab.run(model("g (float[4] x) => (float[4] y) { y = RandomNormalLike(x) }"))


def test_external_weights_in_a_folder_with_accents(transformer):
    Path("mes modèles").mkdir()
    onnx.save(onnx.load(transformer), "mes modèles/Big.ONNX", "protobuf", save_as_external_data=True, location="w é")
    result = perflab.run("mes modèles/Big.ONNX", shapes={"sequence": 4}, off="ReshapeFusion", budget=BRIEF)
    assert result.frame["max_error"][0] < 1e-5
    assert "Against \"onnxruntime's defaults\", 'baseline' changed the executed graph" in result.findings[0]
    with pytest.raises(PerflabError, match="Pass the model's path"):
        perflab.run(onnx.load("mes modèles/Big.ONNX", "protobuf", load_external_data=False))


def test_generated_floats_become_positive_where_negative_ones_give_nan():
    result = perflab.run(model("g (float[50] x) => (float[50] y) { y = Log(x) }"), budget=BRIEF)
    assert "NaN" not in " ".join(result.findings)


@pytest.mark.system
def test_invalid_generated_inputs_ask_for_real_ones():
    reshape = model("g (float[7] x, int64[2] s) => (float[?,?] y) { y = Reshape(x, s) }")
    with pytest.raises(PerflabError, match=r"Reshape.*pass --inputs"):
        perflab.run(reshape)
    assert "pass --inputs" in perflab.run(reshape, check=False).frame["error"][0]


@pytest.mark.system
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "Model.onnx.txt"}, "no model file 'Model.onnx.txt'. Did you mean 'model.onnx'"),
        ({"model": "."}, "is a folder"),
        ({"model": __file__}, "not an ONNX model"),
        ({"model": 3}, "not int"),
        ({"model": "hf://owner"}, "names no repository"),
        ({"model": model("g (float[1] x) => (float[1] y) { y = Nothing(x) }")}, "can't load the model.*Nothing"),
        ({"inputs": "absent.npz"}, "no inputs file"),
        ({"inputs": {"z": [[1, 2, 3, 4]]}}, "no input 'z'"),
        ({"variants": {"a": {}, "b": {"off": ["ReshapeFusoin"]}}}, "Did you mean 'ReshapeFusion'"),
        ({"budget": 0}, "budget must be"),
    ],
)
def test_bad_input_is_a_one_line_error(arguments, message):
    with pytest.raises(PerflabError, match=message) as caught:
        perflab.run(**{"model": saved(RELU), **arguments})
    assert "\n" not in str(caught.value)
    assert perflab.runs().empty


@pytest.mark.system
def test_a_worker_that_dies_is_a_failed_row_and_the_others_finish(tmp_path, monkeypatch):
    register(tmp_path, monkeypatch, "perflab.engines", "faulty = tests.support.faulty_engine:Faulty")
    monkeypatch.setattr(registry, "_entry_points", registry._entry_points.__wrapped__)
    causes = {
        "segfault": "SIGSEGV",
        "killed": "memory runs out",
        "exit": "status 3: giving up",
        "memory": "MemoryError",
    }
    variants = {fault: {"options": {"fault": fault, "after": index * 2}} for index, fault in enumerate(causes)}
    result = perflab.run(model(RELU), {"a": {}, **variants, "b": {}}, engine="faulty", budget=BRIEF)
    frame = result.frame.set_index("variant")
    for fault, cause in causes.items():
        assert frame.loc[fault, "verdict"] == "failed"
        assert cause in frame.loc[fault, "error"]
    assert frame.loc["b", "ratio_low"] > 0
    hung = perflab.run(model(RELU), engine="faulty", options={"fault": "hang"}, timeout=6)
    assert "no answer in 6 s" in hung.frame["error"][0]
    assert "failed" in repr(hung)


@pytest.mark.system
def test_variants_that_do_not_fit_together_take_turns(monkeypatch):
    monkeypatch.setattr(group, "free_memory", lambda: 1_000_000)
    result = perflab.run(model(RELU), {"a": {}, "b": {"threads": 64}}, budget=BRIEF)
    assert result.tables["samples"].groupby("round")["variant"].nunique().eq(1).all()
    assert (result.frame["workers"].min() >= 3, result.frame["ratio_low"][1] > 0) == (True, True)
    assert "took turns" in " ".join(result.findings)
    assert ("'b' ran 64 threads" in " ".join(result.findings)) == (psutil.cpu_count() < 64)


def test_an_interrupt_keeps_the_samples(monkeypatch):
    turn, count = group.WorkerGroup._turn, iter(range(10**6))

    def interrupted(*arguments):
        if next(count) == 5:
            raise KeyboardInterrupt
        return turn(*arguments)

    monkeypatch.setattr(group.WorkerGroup, "_turn", interrupted)
    with pytest.raises(KeyboardInterrupt):
        perflab.run(model(RELU), {"a": {}, "b": {"threads": 1}}, budget=600)
    assert list(perflab.last().frame["verdict"]) == ["baseline", "unclear"]
    assert (perflab.last().frame["samples"] > 0).all()
    assert "Interrupted" in repr(perflab.last())


def test_the_sync_hook_runs_in_the_worker(tmp_path):
    result = perflab.run(model(RELU), budget=BRIEF, sync=lambda: (tmp_path / f"pid {os.getpid()}").touch())
    assert len(list(tmp_path.glob("pid *"))) == result.frame["workers"][0] >= 3
