"""The output check on real engines: what it runs, and what each command then says."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import perflab
from perflab import PerflabError
from tests.support.models import normal, saved, weighted

POOLED = """g (float[B,T,4] x, int64[B,T] attention_mask) => (float[B,4] y) <int64[1] one = {1}, int64[1] two = {2}> {
    m = Cast<to = 1>(attention_mask)  u = Unsqueeze(m, two)  k = %s  y = ReduceSum<keepdims = 0>(k, one) }"""
LENGTHS = """g (float[B,T,4] x, int64[B] lengths) => (float[B,4] y)
    <int64[1] one = {1}, int64 z = {0}, int64 o = {1}, int64[3] column = {1, -1, 1}> {
    s = Shape(x)  t = Gather(s, o)  r = Range(z, t, o)  c = Reshape(r, column)  l = Less(c, lengths)
    u = Cast<to = 1>(l)  k = %s  y = ReduceSum<keepdims = 0>(k, one) }"""
SEGMENTS = """g (float[1,6] x, int64[1,6] token_type_ids) => (float[1,6] y) <float[2] table = {0, 1}> {
    e = Gather(table, token_type_ids)  y = %s }"""
BRANCH = """g (float[4] x, %s) => (float[4] y) { %s
    y = If(c) <then_branch = t () => (float[4] a) { a = %s(x) },
    else_branch = e () => (float[4] b) { b = Tanh(x) }> }"""
SWITCH = BRANCH % ("bool flag", "c = Identity(flag)", "%s")
MODE = BRANCH % ("int64 mode", "k = Constant<value = int64 {16000}>()  c = Equal(mode, k)", "%s")
RARE = BRANCH % (
    "float[4] z",
    "m = ReduceMax<keepdims = 0>(z)  k = Constant<value = float {99}>()  c = Greater(m, k)",
    "%s",
)
EMPTY = "g (float[8] x) => (int64[1,N] y) <float k = {99}> { g = Greater(x, k)  y = NonZero(g) }"
CONSTANT = "g (float[8] x) => (float[8] y) <float k = {99}> { s = Sub(x, k)  y = Relu(s) }"


def against(good, bad, **options):
    return perflab.run(saved(good), {"good": {}, "bad": {"model": saved(bad, "bad.onnx")}}, budget=0.01, **options)


@pytest.mark.parametrize(
    ("text", "right", "wrong", "case"),
    [
        (POOLED, "Mul(x, u)", "Identity(x)", "with padding"),
        (LENGTHS, "Mul(x, u)", "Identity(x)", "with padding"),
        (SEGMENTS, "Add(x, e)", "Identity(x)", "with a second segment"),
        (SWITCH, "Sin", "Cos", "with flag = True"),
        (MODE, "Sin", "Cos", "with mode = 16000"),
    ],
    ids=["mask", "lengths", "segments", "boolean", "number"],
)
def test_a_fault_that_the_first_input_cannot_show_is_found(text, right, wrong, case):
    result = against(text % right, text % wrong)
    assert list(result.frame["outputs"]) == ["match", "differ"]
    assert result.frame["verdict"][1] == "wrong"
    assert result.findings[0].startswith(f"'bad' is wrong: {case}, the output 'y' differs by")


@pytest.mark.parametrize(
    ("text", "why"), [(EMPTY, "is empty"), (CONSTANT, "ignore the input"), (RARE % "Sin", "never taken")]
)
def test_a_check_that_proves_nothing_is_not_shown_as_passed(text, why):
    result = perflab.run(saved(text), budget=0.01)
    assert result.frame["outputs"][0] == "not checked"
    assert why in result.frame["reason"][0]
    assert "baseline, not checked" in str(result)
    assert "Outputs match" not in str(result)


@pytest.mark.parametrize(
    "command",
    [
        lambda model: perflab.optimize(model, output="out.onnx"),
        lambda model: perflab.bisect(model),
        lambda model: perflab.sweep(model, budget=0.01),
        lambda model: perflab.ablate(model, budget=0.01),
        pytest.param(lambda model: perflab.tune(model, budget=2), marks=pytest.mark.system),
    ],
    ids=["optimize", "bisect", "sweep", "ablate", "tune"],
)
def test_every_command_says_not_checked_before_its_tables(command):
    lead = str(command(saved(EMPTY))).split("\n\n")[1]
    assert "not checked" in " ".join(lead.split())


def test_a_fault_that_a_batch_of_one_hides_is_found_and_a_lost_free_axis_is_named():
    text = "g (float[%s,4] x) => (float[N,4] y) <int64[1] rows = {0}> { m = %s  y = Add(x, m) }"
    right = text % ("N", "Identity(x)")
    assert against(right, text % ("N", "ReduceMean(x, rows)")).findings[0].startswith("'bad' is wrong: at x 2x4,")
    assert (
        "In 'bad', it can't be run at x 2x4, as the original can." in against(right, text % (1, "Identity(x)")).findings
    )


def test_a_branch_that_only_the_new_model_has_counts_too():
    result = against("g (float[4] x, float[4] z) => (float[4] y) { y = Tanh(x) }", RARE % "Sin")
    assert list(result.frame["outputs"]) == ["match", "not checked"]


def test_a_classifier_that_gives_one_label_is_checked_on_many_inputs():
    text = "g (float[1,16] x) => (int64[1] y) { z = MatMul(x, w)  y = ArgMax<axis = 1, keepdims = 0>(z) }"
    weight = normal(16, 4)
    others = {
        str(seed): {"model": weighted(text, f"{seed}.onnx", w=weight + normal(16, 4, seed=seed) / 2)}
        for seed in (1, 2, 3)
    }
    result = perflab.run(weighted(text, w=weight), {"own": {}, **others}, budget=0.01)
    assert list(result.frame["outputs"]) == ["match", "differ", "differ", "differ"]


def test_real_inputs_turn_that_into_a_match_in_words():
    result = perflab.run(saved(EMPTY), inputs={"x": np.float32([0, 100] * 4)}, budget=0.01)
    assert "Outputs match: max error 0, within the limit of 0.0001." in " ".join(str(result).split())


def test_an_extra_output_is_named_and_the_shared_one_is_still_compared():
    two = "g (float[4] x) => (float[4] extra, float[4] y) { extra = Neg(x)  y = %s(x) }"
    for op, verdict in (("Sin", "match"), ("Cos", "differ")):
        result = against("g (float[4] x) => (float[4] y) { y = Sin(x) }", two % op)
        assert result.frame["outputs"][1] == verdict
        assert "In 'bad', the output 'extra' is extra." in result.findings


def test_a_float16_model_is_held_to_a_limit_of_its_own_precision():
    text = """g (float16[8,64] x) => (float16[8,64] y) {
        a = MatMul(x, w)  b = Add(a, c)  d = Tanh(b)  e = MatMul(d, w)  y = Add(e, c) }"""
    weights = {"w": normal(64, 64, dtype="float16") / 8, "c": normal(64, dtype="float16")}
    bad = weighted(text, "bad.onnx", **weights | {"c": weights["c"] * np.float16(1.2)})
    result = perflab.run(weighted(text, **weights), {"own": {}, "bad": {"model": bad}}, budget=0.01)
    assert list(result.frame["outputs"]) == ["match", "differ"]
    assert (result.meta["options"]["precision"], result.meta["options"]["tolerance"]) == ("float16", 0.004)


def test_overflow_in_float16_is_found_though_the_cpu_computes_in_float32():
    text = "g (float[8] x) => (float[8] y) <float k = {%d}> { a = Mul(x, k)  square = Mul(a, a)  y = Sqrt(square) }"
    perflab.optimize(saved(text % 2), on=["float16"], tolerance=0.01, output="fine.onnx")
    with pytest.raises(PerflabError, match=r"square.*float16"):
        perflab.optimize(saved(text % 1000), on=["float16"], tolerance=0.01, output="out.onnx")
    result = perflab.run("model.onnx", {"a": {}, "half": {"on": ["float16"]}}, tolerance=0.01, budget=0.01)
    assert result.frame["verdict"][1] == "wrong"


@pytest.mark.parametrize("passes", [[], ["onnxslim"]])
def test_a_model_with_maps_is_rewritten_and_keeps_their_types(passes):
    text = """g (float[N,4] x) => (seq(map(string, float[])) p) { i = Identity(x)  z = MatMul(i, w)  m = Softmax(z)
        p = ai.onnx.ml.ZipMap<classlabels_strings = ["a", "b", "c"]>(m) }"""
    source, feed = weighted(text, w=normal(4, 3)), {"x": normal(2, 4)}
    assert perflab.optimize(source, on=passes, output="out.onnx").meta["outputs"] == "match"
    before, after = onnx.load(source), onnx.load("out.onnx")
    assert (len(after.graph.node), after.graph.output) == (3, before.graph.output)
    assert ort.InferenceSession("out.onnx").run(None, feed) == ort.InferenceSession(source).run(None, feed)


def test_a_tolerance_with_no_check_is_refused():
    with pytest.raises(PerflabError, match="--tolerance has no use"):
        perflab.run(saved(EMPTY), tolerance=0.1, check=False)
