"""`check` where it measures."""

import shutil
from pathlib import Path

import pytest

import perflab
from perflab import PerflabError
from perflab.cli import main
from tests.support.models import saved

LIGHT = "g (float[N,400] x) => (float[N,400] y) { y = Relu(x) }"
# The same outputs, after much needless work.
HEAVY = """g (float[N,400] x) => (float[N,400] y) <float zero = {0}> {
    t = Transpose(x)
    a = MatMul(t, x)
    b = MatMul(a, a)
    c = MatMul(b, b)
    d = MatMul(x, c)
    e = Mul(d, zero)
    r = Relu(x)
    y = Add(r, e)
}"""
QUICK = ["--budget", "0.05"]


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        perflab.run(saved(LIGHT).name, shapes={"N": 3}, budget=0.05, threads=1).export("baseline.json")
    return folder


@pytest.fixture
def baseline(kept):
    shutil.copytree(kept, "kept", ignore=shutil.ignore_patterns(".perflab"))
    return "kept/baseline.json"


@pytest.mark.system
def test_a_slower_model_is_raced_beside_the_baselines_and_fails(baseline):
    saved(HEAVY)
    assert main(["check", "model.onnx", baseline, "--budget", "1.5"]) == 1
    row = perflab.last().frame.iloc[0]
    assert (row["paired"], row["verdict"], row["max_error"]) == (True, "slower", 0)


@pytest.mark.system
def test_stored_times_do_not_count_where_both_models_are_at_hand(baseline):
    slow = perflab.load(baseline)
    slow.frame[["median_s", "median_low_s", "median_high_s"]] *= 1000
    shutil.move("kept/model.onnx", "model.onnx")
    result = perflab.check(slow, baseline, "1000%", budget=0.05)
    assert (result.meta["passed"], result.frame["paired"].tolist()) == (True, [True])
    assert "raced side by side" in repr(result)


@pytest.mark.system
def test_wrong_outputs_fail_unless_they_are_meant(baseline):
    saved(LIGHT.replace("Relu", "Abs"))
    shutil.move("kept/model.onnx", "moved.onnx")
    words = ["check", "model.onnx", baseline, "--baseline-model", "moved.onnx", "--threshold", "1000%", *QUICK]
    assert main(words) == 1
    assert perflab.last().frame["verdict"].tolist() == ["wrong"]
    assert main([*words, "--no-check"]) == 0
    with pytest.raises(PerflabError, match="not the model that the baseline measured"):
        perflab.check("model.onnx", baseline, baseline_model="model.onnx")


@pytest.mark.system
@pytest.mark.parametrize("cause", ["not at hand", "ran on onnxruntime 0.1", "your pass 'mine' may have changed"])
def test_a_baseline_that_cannot_be_made_again_is_compared_as_stored(baseline, cause):
    old = perflab.load(baseline)
    if cause == "not at hand":
        saved(HEAVY)
    elif "0.1" in cause:
        saved(LIGHT)
        old.meta["versions"]["onnxruntime"] = "0.1"
    else:
        saved(LIGHT)
        old.meta["variants"]["baseline"]["on"] = ["mine"]
    result = perflab.check(old if "mine" in cause else "model.onnx", old, budget=0.05)
    assert result.frame[["paired", "before_s"]].to_numpy().tolist() == [[False, old.frame["median_s"][0]]]
    assert result.frame["outputs"][0] == "match"
    assert all(words in " ".join(result.findings) for words in (cause, "not paired"))


def test_a_size_may_grow_by_a_share_or_by_bytes():
    perflab.size(saved(LIGHT, "old.onnx")).export("old.json")
    grown = saved(HEAVY).stat().st_size - Path("old.onnx").stat().st_size
    for limit, status in [(f"{grown}B", 0), (f"{grown - 1}B", 1), ("5%", 1), ("900%", 0)]:
        assert main(["check", "model.onnx", "old.json", "--threshold", limit]) == status
    assert perflab.last().frame["change_bytes"].tolist() == [grown]
