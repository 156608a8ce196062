import multiprocessing
import platform
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import perflab
from perflab.commands.sweep import measuring, sweeping
from perflab.core.progress import watched_by
from tests.support.models import RELU, saved
from tests.support.waiting import unfinished, wait_until

FIXED = "fixed (float[1,4] x) => (float[1,4] y) { y = Relu(x) }"
TWO = "two (float[batch,n] x, float[3] scales) => (float[batch,n] y, float[3] z) { y = Relu(x) z = Neg(scales) }"
QUICK = {"budget": 0.01, "threads": 1}


@pytest.fixture(autouse=True)
def own_host_cache(tmp_path, monkeypatch):
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))


@pytest.mark.system
def test_a_grid_is_one_tidy_frame_and_goes_on_past_failures():
    variants = {"default": {}, "static": {"options": {"static": True}}}
    spec = {"models": [saved(RELU, "a.onnx"), saved(FIXED, "b.onnx")], "batch": [1, 3], "variants": variants}
    result = perflab.sweep(spec, **QUICK)
    frame = result.frame
    assert frame[["model", "batch", "variant"]].to_numpy().tolist() == [
        [model, batch, name] for model in ("a.onnx", "b.onnx") for batch in (1, 3) for name in variants
    ]
    assert (frame["verdict"] == "failed").tolist() == [False] * 5 + [True] * 3
    assert "would change nothing" in frame["error"][5]
    assert "can't take a batch of 3" in frame["error"][6]
    assert set(frame["host"]) == {platform.node()}
    assert frame["items_per_s"][2] == 3 * frame["throughput_per_s"][2]
    assert result.tables["inputs"].query("model == 'a.onnx'")["sizes"].tolist() == ["1x4", "3x4"]
    assert set(result.tables["samples"]["batch"]) == {1, 3}
    assert result.meta["axes"] == ["model", "batch", "variant"]
    assert len(result.plot().axes[0].lines) == 4
    assert "<img" in result._repr_html_()
    assert perflab.load(result.id).frame.equals(frame)
    assert unfinished() == []


@pytest.mark.system
def test_given_inputs_are_repeated_to_fill_a_batch():
    result = perflab.sweep(saved(TWO), shapes=["x=1x5"], batch=2, inputs={"scales": np.ones(3, "f")}, **QUICK)
    assert dict(result.tables["inputs"][["input", "sizes"]].to_numpy()) == {"scales": "3", "x": "2x5"}
    result = perflab.sweep(saved(RELU), batch=3, inputs=np.ones((2, 4), "f"), **QUICK)
    assert result.tables["inputs"][["sizes", "generated"]].to_numpy().tolist() == [["3x4", False]]


@pytest.mark.system
def test_progress_counts_the_points():
    shown = []
    with watched_by(lambda done, doing: shown.append(doing)):
        perflab.sweep(saved(RELU), batch=[1, 2], **QUICK)
    assert {each.partition(",")[0] for each in shown} >= {"0 of 2 points done", "1 of 2 points done"}


def test_an_interrupt_keeps_the_points_and_a_changed_model_does_not_take_them(monkeypatch):
    measured, fails = [], False

    def measure(point, models, watch):
        measured.append(point.batch)
        if len(measured) in (2, 4, 6, 10):
            raise KeyboardInterrupt
        result = measuring.unmeasured(point, "of no interest")
        result.frame["verdict"] = "failed" if fails else "baseline"
        return result

    def attempt(**options):
        with pytest.raises(KeyboardInterrupt):
            perflab.sweep("model.onnx", batch=[1, 2, 3], **options)

    monkeypatch.setattr(sweeping, "measure_point", measure)
    saved(RELU)
    attempt()
    assert perflab.last().frame["batch"].tolist() == [1]
    assert "Interrupted after 1 of 3 points" in perflab.last().findings[0]
    attempt(resume=False)
    saved(RELU.replace("Relu", "Abs"))
    attempt()
    assert perflab.sweep("model.onnx", batch=[1, 2, 3]).meta["resumed"] == 1
    assert measured == [1, 2, 1, 2, 1, 2, 2, 3]
    fails = True
    attempt()
    assert perflab.sweep("model.onnx", batch=np.array([1, 2, 3])).meta["resumed"] == 0


@pytest.mark.system
def test_a_killed_process_resumes_without_repeating_work():
    saved(RELU)
    words = ["sweep", "model.onnx", "--batch", "1,2,3", "--budget", "10ms", "--threads", "1"]
    with subprocess.Popen([sys.executable, "-m", "perflab", *words], stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(unfinished)
        finally:
            process.kill()
    before = [sweeping.Journal().find(each.id).frame["median_s"][0] for each in unfinished()]
    result = perflab.sweep("model.onnx", batch=[1, 2, 3], **QUICK)
    assert result.frame["batch"].tolist() == [1, 2, 3]
    assert result.frame["median_s"][: len(before)].tolist() == before
    assert result.meta["resumed"] == len(before) > 0


@pytest.mark.system
def test_threads_measure_one_at_a_time_and_the_model_is_sent_once(monkeypatch):
    race, under_way, most = measuring.race_models, [], []

    def counted(*arguments):
        under_way.append(threading.get_ident())
        most.append(len(under_way))
        result = race(*arguments)
        under_way.pop()
        return result

    monkeypatch.setattr(measuring, "race_models", counted)
    with ThreadPoolExecutor(3) as pool:
        result = perflab.sweep({"models": saved(RELU), "batch": [1, 2, 3]} | QUICK, pool)
    assert most == [1, 1, 1]
    assert result.frame["verdict"].tolist() == ["baseline"] * 3
    assert result.tables["transfers"]["model_bytes"].tolist() == [Path("model.onnx").stat().st_size]


@pytest.mark.system
def test_a_process_pool_gets_the_weights_too():
    model = onnx.load(saved("g (float[N,400] x) => (float[N,400] y) { y = Add(x, w) }"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(400, "f"), "w"))
    onnx.save(model, "heavy.onnx", save_as_external_data=True, location="poids é.bin")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result = perflab.sweep("heavy.onnx", pool, **QUICK)
    assert result.frame["verdict"].tolist() == ["baseline"]
    assert [file.name for file in Path("tmp").glob("*/model-*/*.bin")] == ["poids é.bin"]


def test_what_an_executor_loses_is_tried_again_and_then_left_for_the_next_time():
    class Losing(Executor):
        calls = 0

        def submit(self, function, point, *arguments):
            self.calls += 1
            future = Future()
            if point.batch == 2 or self.calls == 1:
                future.set_exception(ConnectionError("gone"))
            else:
                future.set_result(measuring.unmeasured(point, "measured"))
            return future

    result = perflab.sweep(saved(RELU), Losing(), batch=[1, 2])
    assert result.frame["error"].tolist() == ["measured", "The executor failed on it 3 times: ConnectionError: gone"]
    assert len(unfinished()) == 1
