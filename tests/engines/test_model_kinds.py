"""Files in onnxruntime's own format, and models that take or give bfloat16."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnxruntime as ort
import pytest

import perflab
from perflab.engines.onnxruntime.session import OrtSession
from perflab.engines.protocol import InputSpec, Settings
from perflab.workloads.inputs.feed import make_feed
from tests.support.models import RELU, normal, saved

HALVES = """g (float[N,4] x, bfloat16[N,4] h) => (bfloat16[N,4] y, float[N,4] z) {
    wide = Cast <to = 1> (h) z = %s(x, wide) y = Cast <to = 16> (z) }"""


def as_ort(model, name="model.ort"):
    options = ort.SessionOptions()
    options.optimized_model_filepath = name
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return Path(name)


@pytest.mark.system
def test_an_ort_file_is_raced_profiled_tuned_and_checked(transformer, old_environment):
    model = as_ort(transformer)
    result = perflab.run(model, {"ort": {}, "onnx": {"model": transformer}}, budget=0.01)
    assert list(result.frame["outputs"]) == ["match", "match"]
    assert perflab.check(model, result, budget=0.01).frame["paired"].all()
    assert "MatMul" in set(perflab.ops(model, runs=1).tables["types"]["op"])
    assert "LayerNormalization" in set(perflab.passes(model).tables["operators"]["op"])
    assert perflab.tune(model, budget=0.01, output="best.ort").meta["output"].endswith("best.ort")
    assert Path("best.ort").read_bytes() == model.read_bytes()
    assert list(perflab.sweep(model, batch=[2], budget=0.01).frame["outputs"]) == ["match"]


def test_what_an_ort_file_would_ignore_is_refused():
    model = as_ort(saved(RELU))
    with pytest.raises(perflab.PerflabError, match="optimised when it was saved, so 'ConstantFolding'"):
        perflab.run(model, off=["ConstantFolding"])
    with pytest.raises(perflab.PerflabError, match="can't rewrite this kind"):
        perflab.optimize(model)


@pytest.mark.parametrize(("keep", "cause"), [(0, "is empty"), (6, "not in onnxruntime's own"), (200, "can't load")])
def test_a_cut_ort_file_is_explained(keep, cause):
    model = as_ort(saved(RELU))
    model.write_bytes(model.read_bytes()[:keep])
    with pytest.raises(perflab.PerflabError, match=cause):
        perflab.run(model)


@pytest.mark.parametrize("rows", [0, 3])
def test_bfloat16_values_are_exact(rows):
    x, h = normal(rows, 4), (normal(rows, 4, seed=1) * 1e30).astype(ml_dtypes.bfloat16)
    y, z = OrtSession(saved(HALVES % "Mul"), Settings()).run({"x": x, "h": h})
    np.testing.assert_array_equal(z, x * h.astype("float32"))
    np.testing.assert_allclose(y, z, rtol=2**-7)
    assert not (y.view("uint32") & 0xFFFF).any()


def test_a_bfloat16_input_may_come_in_any_form():
    specs, values = [InputSpec("h", "bfloat16", (2,))], np.array([1.5, -300], ml_dtypes.bfloat16)
    np.savez("inputs.npz", h=values)
    for given in (values, values.astype("float32"), {"h": [1.5, -300]}, Path("inputs.npz")):
        fed = make_feed(specs, given, None).values["h"]
        assert (fed.dtype.name, fed.tolist()) == ("bfloat16", [1.5, -300])


@pytest.mark.system
def test_bfloat16_outputs_are_checked(old_environment):
    model = saved(HALVES % "Add")
    variants = {"here": {}, "old": {"python": old_environment}, "other": {"model": saved(HALVES % "Sub", "other.onnx")}}
    result = perflab.run(model, variants, budget=0.01)
    assert list(result.frame["outputs"]) == ["match", "match", "differ"]
    assert perflab.optimize(model, output="lean.onnx").meta["outputs"] == "match"
    assert "Add" in set(perflab.ops(model, runs=1).tables["types"]["op"])
