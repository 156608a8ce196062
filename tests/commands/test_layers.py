"""`layers`: where two models part."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import perflab
from perflab import PerflabError
from perflab.engines.onnx import tensors
from tests.support.graphs import renamed
from tests.support.layered import chain, changed, rows, scale_weight
from tests.support.models import RELU, normal, saved, weighted

ONES = {"x": np.ones((2, 4), "float32")}


def unary(body, name="model.onnx", **weights):
    return weighted(f"m (float[N,4] x) => (float[N,4] y) {{ {body} }}", name, **weights)


@pytest.mark.parametrize("rename", [False, True])
def test_the_spoilt_layer_is_the_first_and_adds_the_most(rename):
    spoilt = changed(source := chain(), scale_weight("w3", 0.9))
    onnx.save((renamed if rename else lambda same: same)(onnx.load(spoilt)), spoilt)
    result = perflab.layers(source, spoilt, inputs=rows(1)[0])
    frame = result.frame.set_index("tensor")
    assert list(result.frame)[:5] == ["tensor", "other_tensor", "node", "op", "error"]
    assert result.meta["first"] == frame["added_error"].idxmax() == "m3"
    assert frame["rms_error"]["m3"] == pytest.approx(0.1, rel=0.01)
    assert (frame["error"] > 0).tolist() == [False] * 6 + [True] * 4
    assert (frame.index == frame["other_tensor"]).tolist() == [not rename] * 10
    stored = perflab.load(result.export("layers.json"))
    assert "The models part at MatMul '/block3/MatMul'" in repr(stored)
    assert "/block3/MatMul" in stored.plot().legends[0].get_texts()[0].get_text()
    assert "block3" in repr(perflab.view("graph", stored))


def test_rounding_is_no_divergence(transformer):
    result = perflab.layers(transformer, on="fold_shapes,fuse_reshapes,fuse_matmul_add")
    assert (result.meta["first"], result.meta["outputs"]) == (None, "match")
    assert len(result.frame) > 50


def test_in_a_quantised_model_the_leap_is_named_and_not_the_first_rounding():
    result = perflab.layers(chain(touchy=2), on="quantize_int8", inputs=rows(1)[0])
    assert result.meta["first"] == result.frame.set_index("tensor")["added_error"].idxmax() == "m2"


def test_a_quantised_layer_that_is_past_recognition_is_still_named():
    result = perflab.optimize(source := chain(touchy=2), only="quantize_int8", verify=False)
    onnx.save(renamed(onnx.load(result.meta["output"])), "other.onnx")
    result = perflab.layers(source, "other.onnx", inputs=rows(1)[0])
    assert result.meta["first"] == "m2"
    assert "'m2' has no counterpart in the second model" in " ".join(repr(result).split())
    assert "/block2/MatMul" in result.plot().legends[0].get_texts()[0].get_text()


def test_where_the_cause_may_lie_in_a_stretch_with_no_counterpart_that_is_said():
    one = unary("a = ReduceMean(x) b = Exp(a) y = Add(x, b)")
    result = perflab.layers(one, unary("y = Tanh(x)", "other.onnx"), inputs={"x": normal(8, 4)})
    assert result.meta["first"] == "y"
    assert any("2 tensors have no counterpart" in each and "The first is 'a'" in each for each in result.findings)


def test_a_tensor_of_ones_is_not_taken_for_another_one():
    body = "s = Sign(x) z = Sub(x, x) e = {}(z) p = Mul(x, e) y = Add(p, s)"
    onnx.save(renamed(onnx.load(unary(body.format("Softplus")))), "other.onnx")
    assert perflab.layers(unary(body.format("Exp")), "other.onnx", {"x": abs(normal(8, 4))}).meta["first"] == "e"


def test_a_difference_that_heals_is_passed_over():
    one = unary("a = Mul(x, k) b = Div(a, k) y = Exp(b)", k=np.float32(2))
    other = unary("a = Mul(x, k) b = Div(a, k) y = Tanh(b)", "other.onnx", k=np.float32(4))
    assert perflab.layers(one, other, inputs={"x": normal(8, 4)}).meta["first"] == "y"


def test_renamed_inputs_pair_off_in_the_models_order_and_not_the_feeds():
    source = saved("m (float[N,4] p, float[N,4] q) => (float[N,4] y) { a = Sub(p, q) y = Exp(a) }")
    onnx.save(renamed(onnx.load(source)), "other.onnx")
    result = perflab.layers(source, "other.onnx", inputs={"q": normal(4, 4), "p": normal(4, 4, seed=1)})
    assert (result.meta["first"], result.meta["outputs"]) == (None, "match")


def test_of_several_samples_the_worst_is_looked_into():
    one, other = unary("a = Relu(x) y = Exp(a)"), unary("a = Abs(x) y = Exp(a)", "other.onnx")
    result = perflab.layers(
        one,
        other,
        samples=[ONES["x"], 2 * ONES["x"], -ONES["x"], 3 * ONES["x"]],
        metric=lambda a, b: abs(a["y"] - b["y"]).max(),
    )
    assert "your metric averages 0.43" in " ".join(repr(result).split())
    assert (result.meta["first"], result.meta["case"]) == ("a", "on samples[2]")


def test_the_first_nan_is_found_and_a_masks_infinity_is_not_blamed():
    masking = "m = Add(x, mask) s = Softmax(m)"
    weights = {"mask": np.array([0, 0, 0, -np.inf], "float32")}
    one = unary(f"{masking} n = Abs(s) r = Sqrt(n) y = Exp(r)", **weights)
    other = unary(f"{masking} n = Neg(s) r = Sqrt(n) y = Exp(r)", "other.onnx", **weights)
    result = perflab.layers(one, other, inputs=ONES)
    assert (result.meta["first"], result.meta["first_not_finite"]) == ("n", {"first": "m", "second": "r"})
    assert result.findings[0].startswith("In the second model, the first NaN is in 'r'")
    assert "reaches no output" in result.findings[1]


def test_one_model_alone_shows_what_float16_cannot_hold():
    source = unary("big = Mul(x, k) small = Div(x, k) tiny = Div(small, k) y = Mul(big, tiny)", k=np.float32(1e5))
    ranges = perflab.layers(source, inputs=ONES).tables["float16"].set_index("tensor")["trouble"]
    assert (ranges["big"], ranges["tiny"], "x" in ranges) == ("too large", "too small", False)


def test_a_large_model_is_watched_a_window_at_a_time(monkeypatch):
    monkeypatch.setattr(tensors, "_MOST_VALUES", 3 * 256)
    (folder := Path("windows")).mkdir()
    found = tensors.windows(source := chain(5, 256), rows(1, 256)[0], folder)
    assert [len(each) for _, each in found] == [3, 3, 3, 1]
    assert all(file.stat().st_size < source.stat().st_size / 20 for file, _ in found)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ("m (float[N,4] x, int64[1] more) => (float[N,4] y) { y = Relu(x) }", "needs the input 'more'"),
        ("m (float[N,5] x) => (float[N,5] y) { y = Relu(x) }", "x"),
    ],
)
def test_models_that_take_other_inputs_are_refused(other, words):
    with pytest.raises(PerflabError, match=words):
        perflab.layers(saved(RELU), saved(other, "other.onnx"), inputs=ONES)


def test_a_random_model_is_refused():
    with pytest.raises(PerflabError, match="outputs are random"):
        perflab.layers(unary("r = RandomNormalLike(x) y = Add(x, r)"), saved(RELU, "other.onnx"), inputs=ONES)


@pytest.mark.system
@pytest.mark.parametrize(
    "line",
    [
        'run chain.onnx --vs "--model changed.onnx" --budget 0.01 --samples samples',
        'run chain.onnx --vs "--on spoil" --budget 0.01',
        "optimize chain.onnx --on spoil",
        "bisect chain.onnx --on spoil",
        "ablate chain.onnx --on spoil --budget 1",
        "tune chain.onnx --on spoil --budget 1 --engine onnxruntime",
        'sweep chain.onnx --vs "--on spoil" --budget 0.01',
        "check changed.onnx base --budget 0.01 --baseline-model chain.onnx",
    ],
)
def test_a_wrong_verdict_offers_a_line_that_names_the_layer(kernel, monkeypatch, line):
    monkeypatch.chdir(kernel.folder)
    changed(chain(), scale_weight("w3", 0.5))
    kernel.run(
        "import numpy, onnx\nsamples = list(numpy.random.default_rng(0).normal(size=(3, 1, 64)).astype('float32'))\n"
        "@perflab.graph_pass\ndef spoil(model: onnx.ModelProto):\n    return onnx.load('changed.onnx')\n"
        "base = %perflab run chain.onnx --budget 0.01"
    )
    reply = kernel.attempt(f"r = %perflab {line}\nprint(*r.findings)")
    (offer,) = re.findall(r"`(%perflab layers [^`]*)`", reply.printed + "".join(reply.traceback or ()))
    kernel.run(f"found = {offer}")
    assert kernel.value("found.meta['first']") == "m3"
