import pytest

import perflab
from perflab import PerflabError
from tests.support.models import model

# onnxruntime's ReshapeFusion takes these for a chain, and then fails to load the model.
ENGINE_BUG = """g (float[2,2] x, int64[1,1] s) => (float[4] y) <int64[1] a = {1}>
    { m = Reshape(s, a) y = Reshape(x, m) }"""


def test_passes_says_which_fired(transformer):
    frame = perflab.passes(transformer).frame.set_index("pass")
    assert set(frame["owner"]) >= {"onnxruntime"}
    assert list(frame.loc["ReshapeFusion", ["enabled", "fired", "rewrites"]]) == [True, True, 1]
    assert list(frame.loc["ConvBNFusion", ["enabled", "fired", "rewrites"]]) == [True, False, 0]
    assert frame.loc["ReshapeFusion", "seconds"] > 0
    assert not frame.loc["GeluApproximation", "enabled"]


@pytest.mark.system
def test_a_toggle_shows_in_the_list_and_in_the_graph(transformer):
    result = perflab.passes(transformer, off=["BiasGeluFusion"])
    assert not result.frame.set_index("pass").loc["BiasGeluFusion", "enabled"]
    assert "BiasGelu 2 → 0" in result.findings[0]


@pytest.mark.system
def test_a_model_that_loads_only_with_a_pass_off():
    with pytest.raises(PerflabError, match="can't load the model"):
        perflab.passes(model(ENGINE_BUG))
    assert "loads only with these settings" in perflab.passes(model(ENGINE_BUG), level="none").findings[0]
    inputs = {"x": [[1, 2], [3, 4]], "s": [[4]]}
    result = perflab.run(model(ENGINE_BUG), {"plain": {"level": "none"}, "default": {}}, inputs, budget=0.01)
    assert list(result.frame["verdict"]) == ["baseline", "failed"]
