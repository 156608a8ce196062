"""`check` fails unless the outputs are shown to be the baseline's."""

import re
from pathlib import Path

import numpy as np
import pytest

import perflab
from tests.support.models import normal, saved, weighted

TEXT, WEIGHT = "g (float[N,8] x) => (float[N,8] y) { a = MatMul(x, w)  y = Tanh(a) }", normal(8, 8)


def export(path="baseline.json", **options):
    perflab.run("model.onnx", budget=0.01, **options).export(path)
    return path


def edit(path, change):
    change(result := perflab.load(path))
    result.export(path)


def check(given="model.onnx", **options):
    """No time can fail it."""
    return perflab.check(given, "baseline.json", "100000%", budget=0.01, **options)


@pytest.fixture(autouse=True)
def trusted(fresh_folder):
    weighted(TEXT, w=WEIGHT)


def test_a_model_that_is_replaced_in_place_is_held_to_the_old_outputs():
    export()
    weighted(TEXT.replace("y = Tanh(a)", "b = Identity(a)  y = Tanh(b)"), w=WEIGHT)
    same = check()
    assert (same.meta["passed"], same.frame["paired"][0], same.frame["outputs"][0]) == (True, False, "match")
    weighted(TEXT, w=-WEIGHT)
    negated = check()
    assert (negated.meta["passed"], negated.frame["verdict"][0]) == (False, "wrong")
    assert "the output 'y' differs by about" in negated.findings[0]
    assert not check(export("new.json")).meta["passed"]
    assert check(check=False).meta["passed"]


def test_after_an_upgrade_of_the_engine_outputs_are_still_compared():
    edit(export(), lambda result: result.meta["versions"].update(onnxruntime="1.0.0"))
    assert check().meta["passed"]
    assert not check(weighted(TEXT, "new.onnx", w=WEIGHT * 1.01)).meta["passed"]


def test_a_baseline_with_no_fingerprints_fails_and_says_how_to_renew_it():
    edit(export(), lambda result: result.tables.pop("fingerprints"))
    assert check().meta["passed"]
    weighted(TEXT, w=-WEIGHT)
    result = check()
    assert not result.meta["passed"]
    assert "To renew the baseline" in result.findings[0]
    assert check(check=False).meta["passed"]


def test_other_inputs_than_the_baselines_fail_and_the_baseline_holds_none_of_the_data():
    x = normal(1, 8)
    export(inputs=x)
    # A time such as 1.304000e-06 may start with a value's digits.
    text = re.sub(r"\d\.\d+e-\d+", "", Path("baseline.json").read_text("utf-8"))
    assert not [value for value in (*x.flat, *np.tanh(x @ WEIGHT).flat) if f"{abs(value):.8f}"[:8] in text]
    weighted(TEXT.replace("y = Tanh(a)", "b = Identity(a)  y = Tanh(b)"), w=WEIGHT)
    assert check(inputs=x).meta["passed"]
    assert "the baseline ran on other inputs" in check(inputs=x + 1).findings[0]


def test_outputs_that_prove_nothing_pass_only_an_unchanged_model():
    text = "g (float[8] x) => (int64[1,N] y) <float k = {%d}> { g = Greater(x, k)  y = NonZero(g) }"
    saved(text % 99)
    export()
    assert check().meta["passed"]
    assert not check(saved(text % 98, "new.onnx")).meta["passed"]


def test_a_new_row_that_fails_fails_the_check():
    export()
    wrong = {"model": weighted(TEXT, "bad.onnx", w=-WEIGHT)}
    result = check(export("new.json", variants={"default": {}, "added": wrong}))
    assert result.frame.set_index("variant")["passed"].to_dict() == {"default": True, "added": False}


def test_a_sweep_is_compared_point_by_point():
    perflab.sweep("model.onnx", batch=[1, 2], budget=0.01).export("baseline.json")
    for weight, passed in ((WEIGHT, True), (-WEIGHT, False)):
        weighted(TEXT.replace("y = Tanh(a)", "b = Identity(a)  y = Tanh(b)"), w=weight)
        result = perflab.check(perflab.sweep("model.onnx", batch=[1, 2], budget=0.01), "baseline.json", "100000%")
        assert list(result.frame["passed"]) == [passed, passed]


@pytest.mark.parametrize("file", ["model.onnx", "new.onnx"], ids=["stored", "raced"])
def test_a_new_name_or_dtype_is_named(file):
    export()
    weighted(
        "g (float[N,8] x) => (double[N,8] z) { a = MatMul(x, w)  y = Tanh(a)  z = Cast<to = 11>(y) }", file, w=WEIGHT
    )
    result = check(file)
    assert result.meta["passed"]
    assert all(words in result.findings[0] for words in ("'y' is called 'z'", "is float64, not float32"))
