from pathlib import Path

import numpy as np
import pytest
import torch

import perflab
from tests.support import environments
from tests.support.models import RELU, normal, saved, weighted

pytestmark = pytest.mark.frameworks


def test_openvinos_auto_says_what_it_chose(transformer):
    variants = {"auto": {}, "listed": {"options": {"device": "auto:cpu", "PERFORMANCE_HINT": "LATENCY"}}}
    setup = {"engine": "openvino", "options": {"device": "AUTO"}, "threads": 1}
    result = perflab.run(transformer, variants, budget=0.01, **setup)
    assert (list(result.frame["outputs"]), list(result.frame["threads"])) == (["match"] * 2, [1, 1])
    assert "In 'auto', OpenVINO's AUTO chose CPU." in result.findings
    assert set(perflab.ops(transformer, runs=2, **setup).tables["nodes"]["device"]) == {"cpu"}
    with pytest.raises(perflab.PerflabError, match="finds no device 'TPU'"):
        perflab.run(saved(RELU), engine="openvino", options={"device": "AUTO:TPU,CPU"})


def test_openvinos_cache_is_used_and_hides_no_pass(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    model = weighted("g (float[N,4] x) => (float[N,4] y) { y = MatMul(x, w) }", w=normal(4, 4))
    setup = {"engine": "openvino", "options": {"CACHE_DIR": tmp_path / "cache"}}
    result = perflab.run(model, budget=0.01, **setup)
    assert list(result.frame["outputs"]) == ["match"]
    assert len(list(Path("cache").iterdir())) == 1
    assert any("came from OpenVINO's cache" in finding for finding in result.findings)
    assert result.meta["variants"]["baseline"]["options"] == {"CACHE_DIR": "~/cache"}
    with_cache, without = (perflab.passes(model, **each).frame for each in (setup, {"engine": "openvino"}))
    assert list(with_cache["pass"]) == list(without["pass"])
    with pytest.raises(perflab.PerflabError, match="--option CACHE_DIR=~/cache"):
        perflab.check(model, result)
    with pytest.raises(perflab.PerflabError, match="can't keep its cache in"):
        perflab.run(model, engine="openvino", options={"CACHE_DIR": "model.onnx/cache"})


def test_openvino_in_an_environment_of_its_own(transformer):
    python = environments.linked("other", "openvino", "numpy")
    result = perflab.run(transformer, {"here": {}, "there": {"engine": "openvino", "python": python}}, budget=0.01)
    assert list(result.frame["outputs"]) == ["match", "match"]
    assert len(perflab.ops(transformer, "openvino", runs=2, python=python).tables["modules"])


def test_a_module_in_an_environment_with_only_torch():
    needs = "typing_extensions", "sympy", "mpmath", "networkx", "jinja2", "markupsafe", "filelock", "fsspec"
    python = environments.linked("other", "torch", "numpy", *needs)
    result = perflab.run(torch.nn.Linear(4, 2), inputs=torch.ones(1, 4), python=python, budget=0.01)
    assert list(result.frame["outputs"]) == ["match"]


def test_bfloat16_inputs_on_other_engines():
    model = saved(
        "g (bfloat16[2,4] x) => (bfloat16[2,4] y) { a = Cast <to = 1> (x) b = Neg(a) y = Cast <to = 16> (b) }"
    )
    frame = perflab.run(model, {"onnxruntime": {}, "openvino": {"engine": "openvino"}}, budget=0.01).frame
    np.testing.assert_array_equal(frame["max_error"], [0, 0])
    x = torch.randn(2, 4).bfloat16()
    torch.export.save(torch.export.export(torch.nn.Linear(4, 2).bfloat16(), (x,)), "halves.pt2")
    assert list(perflab.run("halves.pt2", inputs=x, budget=0.01).frame["outputs"]) == ["match"]
