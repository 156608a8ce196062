import os
import shutil
import subprocess
import sys

import numpy as np
import paddle
import pytest

import perflab
from perflab import PerflabError
from perflab.engines.protocol import Settings
from perflab.engines.registry import find_engine
from perflab.engines.server import WorkerServer
from perflab.workers.worker import Worker
from tests.support import paddle_models

pytestmark = pytest.mark.frameworks
NO_ONEDNN = {"onednn": False}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modèles à moi")
    for kind, flag in (("pir", "1"), ("legacy", "0")):
        command = [sys.executable, paddle_models.__file__, folder / kind / "cnn"]
        subprocess.run(command, env=os.environ | {"FLAGS_enable_pir_api": flag}, check=True, capture_output=True)
    return {"pir": folder / "pir" / "cnn.json", "legacy": folder / "legacy" / "cnn.pdmodel"}


@pytest.fixture(scope="module")
def worker():
    with Worker(300) as started:
        started.ask(WorkerServer.start, find_engine("paddle"))
        yield started


def fired(worker, model, folder, **settings):
    worker.ask(WorkerServer.check, Settings(**settings), model)
    graph = worker.ask(WorkerServer.inspect, model, Settings(**settings), folder, False)
    return {each.name: each.rewrites for each in graph.passes if each.enabled}, graph


def test_a_race_finds_the_engine_proves_toggles_and_keeps_the_log_out_of_the_cell(models, capfd):
    variants = {"default": {}, "plain": {"off": ["inplace_pass"], "threads": 2}}
    result = perflab.run(models["pir"].parent, variants, budget=0.05)
    assert result.meta["variants"]["default"]["engine"] == "paddle"
    assert list(result.frame["threads"]) == [1, 2]
    assert (result.frame["max_error"] < 1e-4).all()
    assert any("'plain' changed the executed graph" in finding for finding in result.findings)
    logs = result.tables["logs"].set_index("source")["log"]
    assert ["[inplace_pass]" in logs[name] for name in variants] == [True, False]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("spelling", ["cnn", "cnn.pdiparams", "CNN.PDMODEL", "."])
def test_a_legacy_model_by_prefix_weights_capitals_or_folder(models, tmp_path, spelling):
    for file in models["legacy"].parent.iterdir():
        shutil.copy(file, tmp_path / (file.name.upper() if spelling.isupper() else file.name))
    result = perflab.passes(tmp_path / spelling)
    assert result.frame.set_index("pass").loc["fc_fuse_pass", "rewrites"] == 1


@pytest.mark.parametrize(("kind", "name"), [("pir", "constant_folding_pass"), ("legacy", "fc_fuse_pass")])
def test_a_pass_goes_off_under_both_irs(models, worker, tmp_path, kind, name):
    (before, graph), (_, again) = (fired(worker, models[kind], tmp_path) for _ in range(2))
    after, changed = fired(worker, models[kind], tmp_path, off=(name,))
    assert before[name] > 0
    assert name not in after
    assert graph.fingerprint == again.fingerprint != changed.fingerprint
    assert all(report.description for report in graph.passes)


def test_every_switchable_pass_really_goes_off(models, worker, tmp_path):
    for model in models.values():
        graph = fired(worker, model, tmp_path)[1]
        names = tuple(each.name for each in graph.passes if each.enabled and each.switchable)
        assert not fired(worker, model, tmp_path, off=names)[0].keys() & set(names)


def test_passes_come_on_under_both_irs(models, worker, tmp_path):
    assert "conv2d_bn_fuse_pass" in fired(worker, models["pir"], tmp_path, on=("conv2d_bn_fuse_pass",))[0]
    added = {"on": ("inplace_op_var_pass",), "options": NO_ONEDNN}
    if paddle.base.core.is_compiled_with_mkldnn():
        counts, graph = fired(worker, models["legacy"], tmp_path, **added)
        assert counts["inplace_op_var_pass"] > 0
        assert not [op for op in graph.operators if op.startswith("onednn")]
    else:
        assert "inplace_op_var_pass" in fired(worker, models["legacy"], tmp_path, **added)[0]


@pytest.mark.parametrize("kind", ["pir", "legacy"])
def test_levels_and_onednn_take_effect(models, worker, tmp_path, kind):
    assert "constant_folding_pass" not in fired(worker, models[kind], tmp_path, level="none")[0]
    assert "onednn_placement_pass" not in fired(worker, models[kind], tmp_path, options=NO_ONEDNN)[0]


@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        ("pir", {"off": ("inplace_pas",)}, "Did you mean 'inplace_pass'"),
        ("pir", {"off": ("fc_fuse_pass",)}, r"only for \.pdmodel"),
        ("legacy", {"off": ("inplace_pass",)}, "only for PIR"),
        ("pir", {"off": ("replace_fetch_with_shadow_output_pass",)}, "can't be switched off"),
        ("pir", {"on": ("conv2d_bn_fuse_pass",), "level": "none"}, "doesn't run"),
        ("pir", {"options": {"memory_optim": True}}, r"only for \.pdmodel"),
        ("pir", {"options": {"onedn": False}}, "Did you mean 'onednn'"),
        ("legacy", {"level": "basic"}, "only the levels"),
    ],
)
def test_what_paddle_would_ignore_is_refused(models, worker, kind, settings, cause):
    with pytest.raises(PerflabError, match=cause):
        worker.ask(WorkerServer.check, Settings(**settings), models[kind])


@pytest.mark.parametrize("kind", ["pir", "legacy"])
def test_missing_or_cut_files_are_errors(models, worker, tmp_path, kind):
    model = tmp_path / shutil.copy(models[kind], tmp_path)
    with pytest.raises(PerflabError, match=r"'cnn\.pdiparams', which is not beside it"):
        perflab.run(model, check=False)
    model.with_suffix(".pdiparams").write_bytes(models[kind].with_suffix(".pdiparams").read_bytes()[:-2000])
    with pytest.raises(PerflabError, match="cut short, or another model's"):
        worker.ask(WorkerServer.inputs, model)
    for content, cause in (
        (model.read_bytes()[:900], "cut short|not valid JSON"),
        (b"", "empty"),
        (b"{}", "not a Pad"),
    ):
        model.write_bytes(content)
        with pytest.raises(PerflabError, match=cause):
            worker.ask(WorkerServer.inputs, model)


def test_one_layer_on_three_engines():
    variants = {name[:2]: {"engine": name} for name in ("paddle", "onnxruntime", "openvino")}
    inputs = paddle.to_tensor(np.ones((2, 3, 8, 8), "float32"))
    result = perflab.run(paddle_models.Cnn(), variants, inputs, budget=0.05, threads=1)
    assert (result.frame["max_error"] < 1e-4).all()
    assert "engine" in repr(result)
