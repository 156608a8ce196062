import pytest

import perflab
from tests.support.models import RELU, saved

# Every build has this provider. It runs only operators of its own, so it contacts nothing here.
IDLE = {"provider": "azure"}
CAUSE = "took no node, so onnxruntime fell back to the CPU for the whole model"


@pytest.mark.system
@pytest.mark.parametrize("command", [perflab.run, perflab.sweep])
def test_a_row_whose_provider_takes_no_node_fails(command):
    frame = command(saved(RELU), variants={"cpu": {}, "other": {"options": IDLE}}, budget=0.01).frame
    assert list(frame["verdict"]) == ["baseline", "failed"]
    assert CAUSE in frame["error"][1]


@pytest.mark.system
def test_it_fails_in_ops_tune_and_bisect():
    model = saved(RELU)
    rows = perflab.ops(model, runs=1, variants={"cpu": {}, "other": {"options": IDLE}}).tables["variants"]
    assert [CAUSE in error for error in rows["error"]] == [False, True]
    tuned = perflab.tune(model, budget=0.01, options=IDLE, engine="onnxruntime")
    assert list(tuned.frame["verdict"]) == ["failed"]
    blamed = perflab.bisect(model, options=IDLE)
    assert (blamed.meta["fault"], blamed.meta["avoid"]["options"]) == ("fails to load", {})


@pytest.mark.system
@pytest.mark.parametrize("command", [perflab.passes, perflab.ablate, perflab.ops])
def test_with_no_other_row_it_is_an_error(command):
    with pytest.raises(perflab.PerflabError, match=CAUSE):
        command(saved(RELU), options=IDLE)


@pytest.mark.system
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"provider": "CANNExecutionProvider"}, "would run on the CPU without a word"),
        ({"provider": "cppu"}, "Did you mean 'cpu'"),
        ({"provider.device_id": 1}, "would ignore"),
    ],
)
def test_a_provider_that_would_be_ignored_is_refused(transformer, options, cause):
    with pytest.raises(perflab.PerflabError, match=cause):
        perflab.run(transformer, options=options)
