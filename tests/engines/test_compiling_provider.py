"""onnxruntime-openvino compiles nodes as TensorRT and CoreML do, and runs on a CPU. It has no wheel for Arm."""

import platform

import pytest

import perflab
from tests.support import environments
from tests.support.models import normal, weighted

pytestmark = pytest.mark.system
__test__ = platform.machine() in ("x86_64", "AMD64")
OPENVINO = {"provider": "openvino"}
SMALL = "g (float[2,4] x) => (float[2,4] y) { a = MatMul(x, w) b = Identity(a) c = Add(b, bias) y = Relu(c) }"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    return environments.made(tmp_path_factory.mktemp("openvino"), "onnxruntime-openvino==1.24.1", "numpy")


@pytest.fixture
def model():
    return weighted(SMALL, w=normal(4, 4), bias=normal(4))


def test_it_is_raced(transformer, python):
    variants = {"cpu": {}, "compiled": {"python": python, "options": OPENVINO}}
    result = perflab.run(transformer, variants, threads=1, budget=0.01)
    assert list(result.frame["outputs"]) == ["match", "match"]
    assert result.frame["samples"].all()
    assert any("compiles the nodes that it takes" in finding for finding in result.findings)


def test_passes_shows_what_it_was_handed(model, python):
    result = perflab.passes(model, python=python, options=OPENVINO)
    assert set(result.tables["operators"]["op"]) == {"Gemm", "Relu"}
    fired = set(result.frame.loc[result.frame["fired"], "pass"])
    assert {"EliminateIdentity", "MatMulAddFusion"} <= fired
    assert "GemmActivationFusion" not in fired


def test_the_other_commands_take_it(model, python):
    setup = {"python": python, "options": OPENVINO}
    ops = perflab.ops(model, runs=2, **setup)
    assert len(ops.tables["nodes"]) == 1
    assert any("timed as one node" in finding for finding in ops.findings)
    ablation = perflab.ablate(model, budget=0.01, **setup).frame
    assert ablation.set_index("pass").loc["MatMulAddFusion", "nodes_change"] == 1
    assert "failed" not in set(ablation["verdict"])
    assert "OpenVINOExecutionProvider" in perflab.tune(model, budget=0.01, engine="onnxruntime", **setup).meta["code"]
    assert perflab.bisect(model, **setup).meta["outputs"] == "match"
