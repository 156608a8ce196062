import numpy as np
import pytest

import perflab
from perflab import PerflabError
from tests.support.models import RELU, saved

# Without ConstantFolding, a big product is worked out in every call.
FOLDED = """folded (float[1,300] x) => (float[1,300] y) <int64[2] n = {300, 300}> {
    ones = ConstantOfShape <value = float[1] {0.01}> (n)
    w = MatMul(ones, ones)
    v = MatMul(w, w)
    y = MatMul(x, v)
}"""
NORM = """norm (float[N,8] x) => (float[N,8] y) <float two = {2}, float eps = {0.00001}, float[8] g = {1,2,3,4,5,6,7,8},
                                           float[8] b = {1,1,1,1,1,1,1,1}> {
    m = ReduceMean <axes = [-1]> (x)
    d = Sub(x, m)
    p = Pow(d, two)
    v = ReduceMean <axes = [-1]> (p)
    e = Add(v, eps)
    r = Sqrt(e)
    q = Div(d, r)
    s = Mul(q, g)
    y = Add(s, b)
}"""
VIEWS = """views (float[2,6] x) => (float[12] y) <int64[2] a = {3, 4}, int64[1] b = {12}> {
    r = Reshape(x, a)
    t = Reshape(r, b)
    y = Relu(t)
}"""


@pytest.mark.system
def test_each_firing_pass_gets_a_row_and_the_one_that_matters_leads():
    result = perflab.ablate(saved(FOLDED), budget=0.1, threads=1)
    frame = result.frame.set_index("pass")
    assert frame.index[0] == "ConstantFolding"
    row = frame.loc["ConstantFolding"]
    assert (row["owner"], row["nodes_change"], row["same_graph"], row["against"]) == (
        "onnxruntime",
        3,
        False,
        "baseline",
    )
    assert row["ratio"] > 3
    assert row["ratio_low"] <= row["ratio"] <= row["ratio_high"]
    assert np.isfinite(frame[["load_change_s", "peak_rss_change_bytes"]]).all(axis=None)
    assert "GeluFusionL2" not in frame.index
    assert "past the budget" in result.findings[-1]
    assert result.plot().axes[0].get_yticklabels()[0].get_text().startswith(("ConstantFolding", "fold_constants"))
    assert "ConstantFolding" in repr(result)


@pytest.mark.system
def test_a_pass_that_takes_over_is_named_and_tried_with_it():
    result = perflab.ablate(saved('<ir_version: 8, opset_import: ["" : 17]>' + NORM), budget=0.1, threads=1)
    row = result.frame.set_index("pass").loc["LayerNormFusionL1"]
    team = result.tables["together"].iloc[0]
    assert row["taken_over_by"]
    assert team["pass"].startswith(f"LayerNormFusionL1 + {row['taken_over_by'].split(', ')[0]}")
    assert team["nodes_change"] > row["nodes_change"]
    assert team["ratio"] > 0
    assert any(each.startswith("Without LayerNormFusionL1, ") and "the verdict is" in each for each in result.findings)


@pytest.mark.system
def test_our_passes_have_a_baseline_of_their_own_unless_some_are_on():
    model = saved(VIEWS)
    apart = perflab.ablate(model, budget=0.1, threads=1).frame.set_index("pass")
    assert apart.loc["ReshapeFusion", "against"] == "baseline"
    assert apart.loc["fuse_reshapes", "against"] == "with perflab's passes"
    assert apart.loc["fuse_reshapes", "taken_over_by"] == "ReshapeFusion"
    named = perflab.ablate(model, budget=0.1, threads=1, on="fuse_reshapes", level="none").frame
    assert named[["pass", "against", "nodes_change"]].to_numpy().tolist() == [["fuse_reshapes", "baseline", 1]]


@pytest.mark.system
def test_a_model_on_which_nothing_fires():
    result = perflab.ablate(saved(RELU), level="none")
    assert result.frame.empty
    assert "No pass that can be switched off fires" in repr(result)
    assert "Try --level all" in result.findings[0]


def test_a_model_that_does_not_load_is_sent_to_bisect(pytestconfig):
    trap = pytestconfig.rootpath / "tests/graph/traps/reshape_feeds_a_shape.onnxtxt"
    with pytest.raises(PerflabError, match="`bisect` finds"):
        perflab.ablate(trap, inputs={"x": np.ones((2, 2), "f"), "s": np.array([[4]])})
