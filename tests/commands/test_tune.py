import subprocess
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

import perflab
from perflab import PerflabError
from perflab.commands.tune import moves, search
from perflab.commands.tune.result import _front
from perflab.engines.onnxruntime import OnnxRuntime
from perflab.engines.protocol import Settings, Tunables
from perflab.engines.server import WorkerServer
from perflab.workers.worker import Worker
from tests.support.models import RELU, saved
from tests.support.recipes import run_recipe

# onnxruntime does the costly product once if it may fold it, and for that it must know the size of `x`.
SIZED = """sized (float[1,width] x) => (float[1,width] y) {
    s = Shape <start = 1> (x)
    n = Concat <axis = 0> (s, s)
    ones = ConstantOfShape <value = float[1] {0.002}> (n)
    w = MatMul(ones, ones)
    v = MatMul(w, w)
    y = MatMul(x, v)
}"""
WIDE = {"x": (1, 500)}
ORT = {"engine": "onnxruntime", "threads": 1}


@pytest.fixture
def stages(monkeypatch):
    """The search ends when it has tried the stages that a test names, not when a clock says so."""

    def only(*names, last=()):
        monkeypatch.setattr(moves.Moves, "opening", property(lambda self: [getattr(self, each) for each in names]))
        monkeypatch.setattr(moves.Moves, "later", [])
        monkeypatch.setattr(moves.Moves, "last", last)
        monkeypatch.setattr(search, "_MOST_FINAL_RUNS", 1)
        monkeypatch.setattr("perflab.timing.process_races._MOST_RUNS", 4)

    return only


def product(path="product.onnx"):
    weights = onnx.numpy_helper.from_array(np.random.default_rng(0).normal(size=(64, 64)).astype("f"), "w")
    model = onnx.load(saved("product (float[N,64] x) => (float[N,64] y) { y = MatMul(x, w) }"))
    model.graph.initializer.append(weights)
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")
    return path


@pytest.mark.system
def test_the_winner_is_confirmed_afresh_and_its_code_runs_without_perflab(stages):
    stages("_shapes")
    model = saved(SIZED, "modèle d'essai.onnx")
    result = perflab.tune(model, shapes=WIDE, budget=3600, **ORT)
    assert result.frame[["variant", "verdict"]].to_numpy().tolist() == [
        ["onnxruntime, threads 1, static=true", "faster"],
        ["baseline", "baseline"],
    ]
    assert result.frame["workers"].min() >= 3
    assert set(result.tables["samples"]["heat"]) >= {0, 1, 2}
    assert (result.meta["output"], result.meta["best"]["options"]) == (str(model), {"static": True})
    assert any("takes only these shapes: x 1x500" in each for each in result.findings)
    x = np.ones((1, 500), "f")
    assert run_recipe(result.meta["code"], {"x": x})[0] == pytest.approx(x * 500**4 * 0.002**4, rel=1e-3)
    with pytest.raises(subprocess.CalledProcessError):
        run_recipe(result.meta["code"], {"x": x[:, :7]})
    again = perflab.run(model, {"best": result.meta["best"]}, shapes=WIDE, budget=0.01)
    assert again.frame["verdict"].tolist() == ["baseline"]
    assert "add_free_dimension_override_by_name" in repr(result)
    assert result.plot().axes[0].get_xscale() == "log"


@pytest.mark.system
def test_a_search_that_was_only_lucky_does_not_win(stages, monkeypatch):
    stages("_shapes")
    monkeypatch.setattr(OnnxRuntime, "tunables", lambda self, model: Tunables(static=Settings(level="none")))
    monkeypatch.setattr(search.Search, "_merit", lambda self, prepared: -(prepared.variant.settings.level == "none"))
    result = perflab.tune(saved(SIZED.replace("width", "500")), budget=3600, output="out/best.onnx", **ORT)
    assert result.frame["variant"].tolist() == ["baseline", "onnxruntime, threads 1, level none"]
    assert result.meta["best"]["level"] is None
    assert "The answer is the default" in repr(result)
    assert Path("out/best.onnx").read_bytes() == Path("model.onnx").read_bytes()


@pytest.mark.system
def test_samples_and_a_metric_judge_the_lossy_passes(stages):
    stages("_strongest_lossy_pass", "_shapes")
    Path("real").mkdir()
    for rows in (1, 2, 3):
        np.savez(f"real/{rows}.npz", x=np.full((rows, 64), rows / 7, "f"))
    seen = []

    def metric(expected, found):
        seen.append(len(found["y"]))
        return float(not np.allclose(expected["y"], found["y"], atol=1e-4)) * len(found["y"])

    result = perflab.tune(product(), 0.5, 3600, samples="real", metric=metric, output="copy.onnx", **ORT)
    tried = result.tables["search"].set_index("variant")
    int8 = tried.loc["onnxruntime, threads 1, on quantize_int8"]
    assert (int8["outcome"], int8["metric"], int8["lossy"]) == ("wrong", 2, True)
    assert 0 < int8["max_error"] < 0.5
    assert set(seen) == {1, 2, 3}
    assert not any("static" in name for name in tried.index)
    assert (result.meta["best"]["on"], result.frame["metric"].tolist()) == ([], [0])
    Path("weights.bin").unlink()
    assert run_recipe(result.meta["code"], {"x": np.ones((5, 64), "f")})[0].shape == (5, 64)


@pytest.mark.system
def test_generated_inputs_get_a_warning_and_nothing_lossy_is_tried_unasked(stages):
    stages("_strongest_lossy_pass", "_shapes")
    model = product()
    loose, strict = (perflab.tune(model, each, 3600, static=False, **ORT) for each in (0.2, 1e-4))
    assert any("generated inputs says little about a lossy pass" in each for each in loose.findings)
    assert strict.tables["search"]["variant"].tolist() == ["baseline"]


@pytest.mark.system
def test_throughput_under_a_cap_that_nothing_meets(stages):
    stages("_shapes")
    result = perflab.tune(
        saved(RELU), budget=3600, goal="Throughput", concurrency=3, max_memory="1 MB", static=False, **ORT
    )
    times = result.tables["samples"].query("not warmup")["time_s"]
    assert result.frame["throughput_per_s"][0] == pytest.approx(3 / times.mean())
    assert result.tables["search"]["outcome"].tolist() == ["too large"]
    assert "Nothing that was tried runs right within 1.00 MB" in result.findings[0]


@pytest.mark.system
def test_where_the_default_is_broken_the_winner_is_what_works(stages, pytestconfig):
    stages("_engines_own")
    trap = pytestconfig.rootpath / "tests/graph/traps/reshape_feeds_a_shape.onnxtxt"
    feed = {"x": np.ones((2, 2), "f"), "s": np.array([[4]])}
    result = perflab.tune(trap, budget=3600, inputs=feed, **ORT)
    assert (result.meta["best"]["level"], result.frame["verdict"].iloc[-1]) == ("none", "failed")
    assert run_recipe(result.meta["code"], feed)[0].tolist() == [1] * 4


@pytest.mark.system
def test_with_no_time_the_answer_is_the_default():
    result = perflab.tune(saved(RELU), budget=0.01, goal="p95")
    assert result.frame["variant"].tolist() == ["default"]
    assert "past the budget" in result.findings[-1]
    assert "The answer is the default" in repr(result)


def test_every_setting_reaches_the_code():
    options = {"execution_mode": "parallel", "enable_mem_pattern": False, "session.disable_prepacking": 1}
    settings = Settings(("GeluApproximation",), ("ConstantFolding",), 1, "extended", options)
    with Worker(120) as worker:
        worker.ask(WorkerServer.start, OnnxRuntime())
        code = worker.ask(WorkerServer.recipe, saved(RELU), settings, "model.onnx")
    for words in (
        "ORT_PARALLEL",
        "mem_pattern = False",
        "ORT_ENABLE_EXTENDED",
        "gelu_approximation', '1'",
        "ConstantFolding",
    ):
        assert words in code
    assert run_recipe(code, {"x": -np.ones((1, 4), "f")})[0].tolist() == [[0] * 4]


def test_the_front_has_only_what_no_faster_set_up_beats():
    tried = pd.DataFrame({"ratio": [0.4, 0.5, 0.6, 0.8, 1, np.nan], "max_error": [0.1, 0.2, 0.01, 3e-7, 1e-7, 0]})
    assert _front(tried, "max_error")["ratio"].tolist() == [0.4, 0.6, 0.8]


@pytest.mark.system
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"goal": "latancy"}, "Did you mean 'latency'"),
        ({"max_memory": "lots"}, "such as 500MB"),
        ({"threads": "1,two"}, "whole number"),
        ({"engine": "onnxruntime,nope"}, "No engine 'nope'"),
        ({"samples": "nowhere"}, "no .npz"),
        ({"samples": {"x": 1}}, "list of inputs"),
        ({"samples": [np.ones((1, 4), "f"), np.ones((1, 5), "f")]}, r"samples\[1\]: The input 'x' must be N x 4"),
        ({"metric": lambda a, b: 1.0}, "must be an error"),
        ({"metric": lambda a: 0}, "The metric failed: TypeError"),
        ({"output": "model.onnx"}, "never changes"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(PerflabError, match=message):
        perflab.tune(saved(RELU), **options)


@pytest.mark.system
def test_long_shots_and_their_pairs_come_last_and_only_once(stages, monkeypatch):
    stages("_shapes", last=moves.Moves.last)
    tried, enter = [], search.Search._enter
    monkeypatch.setattr(search.Search, "_enter", lambda self, own: (tried.append(own.settings), enter(self, own))[1])
    perflab.tune(saved(SIZED), shapes=WIDE, budget=3600, **ORT)
    counts = [len(settings.options) for settings in tried]
    assert counts[:13] == [0, 1] + [2] * 11
    assert (3 in counts[13:], len(counts) <= 23) == (True, True)
