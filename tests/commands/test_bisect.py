import ctypes
import itertools
import math

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import perflab
from perflab import PerflabError
from perflab.commands.bisect.search import Fault, Trials, guilty_sets
from perflab.graph.passes import catalogue
from tests.support.models import RELU, saved

CHAIN = """chain (float[4] x) => (float[4] y) {
    a = Abs(x)
    b = Tanh(a)
    c = Neg(b)
    d = Neg(c)
    y = Exp(d)
}"""


@pytest.fixture(autouse=True)
def no_passes_left(monkeypatch):
    monkeypatch.setattr(catalogue, "_own", {})


@given(
    st.integers(1, 200).flatmap(lambda n: st.tuples(st.just(n), st.sets(st.integers(0, n - 1), min_size=1, max_size=3)))
)
def test_a_set_that_is_guilty_together_is_found_in_few_tries(case):
    count, guilty = case
    passes, tried = list(map(str, range(count))), set()

    def test(on):
        tried.add(frozenset(on))
        return "wrong" if guilty <= set(map(int, on)) else None

    assert guilty_sets(passes, test) == [list(map(str, sorted(guilty, reverse=True)))]
    assert len(tried) <= len(guilty) * (math.ceil(math.log2(count)) + 1) + 3


def test_faults_that_stand_alone_are_all_found_and_none_where_no_pass_is_needed():
    faults = {"b": "crashes", "f": "wrong"}
    assert guilty_sets("abcdefg", lambda on: next((faults[each] for each in on if each in faults), None)) == [
        ["b"],
        ["f"],
    ]
    assert guilty_sets("abc", lambda on: "wrong") == []


@pytest.mark.system
@pytest.mark.parametrize("inputs", [None, {"x": np.ones((2, 2), "f"), "s": np.array([[4]])}], ids=["made", "given"])
def test_a_real_bug_in_onnxruntime(pytestconfig, inputs):
    trap = pytestconfig.rootpath / "tests/graph/traps/reshape_feeds_a_shape.onnxtxt"
    result = perflab.bisect(trap, inputs)
    assert result.frame[["pass", "owner", "fault"]].to_numpy().tolist() == [
        ["ReshapeFusion", "onnxruntime", "fails to load"]
    ]
    assert len(result.tables["tries"]) <= 11 < result.tables["tries"]["passes_on"].max()
    assert "These options avoid it: --off ReshapeFusion" in result.findings
    assert any("only loaded" in each for each in result.findings) == (inputs is None)
    if inputs:
        cured = perflab.run(trap, {"cured": result.meta["avoid"]}, inputs, budget=0.01).frame
        assert cured[["verdict", "max_error"]].to_numpy().tolist() == [["baseline", 0]]


@pytest.mark.system
def test_the_first_wrong_tensor_is_found_though_looking_at_all_would_hide_the_fault():
    @perflab.graph_pass
    def bad_fusion(model: onnx.ModelProto):
        """Like any fusion, it leaves alone a pattern whose inside is an output."""
        if "b" not in [each.name for each in model.graph.output]:
            model.graph.node[2].op_type = "Identity"
        return model

    result = perflab.bisect(saved(CHAIN), on=["dead_code", bad_fusion], level="none")
    assert list(result.frame["pass"]) == ["bad_fusion"]
    assert (result.meta["fault"], result.meta["tensor"]) == ("gives wrong outputs", "c")
    assert "tensor to differ is 'c', from Neg" in result.findings[1]
    assert result.meta["avoid"]["on"] == ["dead_code"]


@pytest.mark.system
def test_a_crash_is_survived_and_blamed():
    @perflab.graph_pass
    def crasher(model):
        ctypes.string_at(0)

    result = perflab.bisect(saved(CHAIN), on=["dead_code", crasher], level="none")
    assert list(result.frame["pass"]) == ["crasher"]
    assert "SIGSEGV" in result.findings[0]


@pytest.mark.system
def test_no_fault_and_inputs_that_do_not_suit():
    result = perflab.bisect(saved(RELU))
    assert (len(result.frame), len(result.tables["tries"]), result.meta["fault"]) == (0, 1, None)
    assert "There is no fault" in repr(result)
    with pytest.raises(PerflabError, match="pass --inputs"):
        perflab.bisect(saved("g (float[4] x, int64[1] s) => (float[N] y) { y = Reshape(x, s) }"))


def test_a_fault_that_comes_and_goes_blames_no_pass(monkeypatch):
    faults = itertools.cycle([Fault("crashes or hangs", ""), None])
    monkeypatch.setattr(Trials, "_try", lambda self, variant: next(faults))
    with pytest.raises(PerflabError, match=r"comes and goes: it showed in [12] of 3 tries"):
        perflab.bisect(saved(CHAIN))
