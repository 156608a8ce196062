import subprocess
from pathlib import Path

import numpy as np
import pytest

import perflab
from perflab.commands.dashboard.reopening import form_of
from perflab.graph.passes import catalogue
from tests.support.models import normal, weighted

pytestmark = pytest.mark.system
MODEL = """<ir_version: 8, opset_import: ["" : 18, "test" : 1]>
g (float[N,4] x) => (float[N,4] y) { a = MatMul(x, w) b = Identity(a) c = test.Scale(b) unused = Neg(c) y = Relu(c) }"""
HALVES = MODEL.replace("b = Identity(a)", "half = Cast <to = 10> (a) b = Cast <to = 1> (half)")


def built(name="scale.so", factor=2):
    """The library's option. The file `loaded` appears whenever a process loads it."""
    source, mark = Path(__file__).with_name("scale_op.c"), Path("loaded").absolute()
    subprocess.run(["cc", "-shared", "-fPIC", f"-DFACTOR={factor}", f'-DMARK="{mark}"', source, "-o", name], check=True)
    return {"custom_ops": name}


@pytest.fixture
def model():
    return weighted(MODEL, w=normal(4, 4))


def test_every_row_and_the_reference_get_the_library(model, old_environment):
    variants = {
        "base": {},
        "own options": {"options": {"enable_mem_pattern": False}},
        "halves": {"model": weighted(HALVES, "halves.onnx", w=normal(4, 4))},
        "other build": {"options": built("triple.so", 3)},
        "old": {"python": old_environment},
    }
    result = perflab.run(model, variants, options=built(), budget=0.01, tolerance=0.05)
    assert list(result.frame["outputs"]) == ["match", "match", "match", "differ", "match"]


def test_a_missing_library_is_explained(model):
    with pytest.raises(perflab.PerflabError, match="name its library: --option custom_ops=PATH"):
        perflab.run(model)
    with pytest.raises(perflab.PerflabError, match=r"There is no library 'nowhere\.so'"):
        perflab.run(model, options={"custom_ops": "nowhere.so"})
    with pytest.raises(perflab.PerflabError, match=r"can't load 'model\.onnx' as a library of custom operators"):
        perflab.optimize(model, options={"custom_ops": model})
    with pytest.raises(perflab.PerflabError, match="no use for the option 'static'"):
        perflab.optimize(model, options={"static": True})


def test_optimize_checks_with_it(model, monkeypatch):
    monkeypatch.setattr(catalogue, "_own", {})
    result = perflab.optimize(model, output="lean.onnx", options=built())
    assert result.meta["outputs"] == "match"

    def negate(model):
        model.graph[-1].op_type = "Neg"
        return model

    perflab.graph_pass(negate, name="negate_after_scale")
    with pytest.raises(perflab.PerflabError, match="'negate_after_scale' breaks the model"):
        perflab.optimize(model, on=["negate_after_scale"], output="wrong.onnx", options=built())


def test_the_other_commands_take_it(model):
    options = built()
    assert "Scale" in set(perflab.passes(model, options=options).tables["operators"]["op"])
    assert "Scale" in set(perflab.ops(model, runs=1, options=options).tables["types"]["op"])
    assert perflab.bisect(model, options=options).meta["outputs"] == "match"
    assert list(perflab.sweep(model, options=options, budget=0.01).frame["outputs"]) == ["match"]
    tuned, recipe = perflab.tune(model, budget=0.01, options=options, engine="onnxruntime"), {}
    exec(tuned.meta["code"], recipe)
    x = normal(1, 4, seed=1)
    np.testing.assert_allclose(recipe["run"]({"x": x})[0], np.maximum(2 * x @ normal(4, 4), 0), rtol=1e-5)


def test_a_stored_file_never_has_it_loaded(model, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    options = built(str(tmp_path / "scale.so"))
    result = perflab.run(model, options=options, budget=0.01)
    result.export("baseline.json")
    assert result.meta["variants"]["baseline"]["options"] == {"custom_ops": "~/scale.so"}
    Path("loaded").unlink()
    Path("grid.toml").write_text('models = ["model.onnx"]\noptions = {custom_ops = "scale.so"}')

    with pytest.raises(perflab.PerflabError, match=r"--option custom_ops=~/scale\.so.*pass it again"):
        perflab.check(model, "baseline.json")
    assert not perflab.check(result, "baseline.json").frame["paired"].any()
    with pytest.raises(perflab.PerflabError, match="A file can't have a library loaded"):
        perflab.sweep("grid.toml")
    assert "custom_ops" not in form_of(result)[1][0].more
    assert not Path("loaded").exists()

    checked = perflab.check(model, "baseline.json", options=options, budget=0.01)
    assert (checked.meta["passed"], checked.frame["paired"].all()) == (True, True)
    # In a race both sides would get the new build, and agree.
    checked = perflab.check(model, "baseline.json", options=built(options["custom_ops"], 3), budget=0.01)
    assert (checked.meta["passed"], list(checked.frame["verdict"])) == (False, ["wrong"])
