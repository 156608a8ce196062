import importlib.util
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import perflab
from perflab.workers import portable
from tests.support import environments
from tests.support.decoders import PROMPTS, decoder
from tests.support.environments import OLD
from tests.support.models import RELU, normal, saved, weighted

HERE = metadata.version("onnxruntime")


@pytest.mark.parametrize(
    "array",
    [
        normal(3, 2).T,
        np.array(3, "int8"),
        np.zeros((0, 2)),
        np.array([["a", "bé"]], object),
        np.array([True]),
        np.float16(1.5),
    ],
)
def test_arrays_travel_without_numpys_private_names(array):
    data = portable.dumps([array, Path("a/b")])
    back, path = pickle.loads(data)
    assert b"numpy" not in data
    assert b"pathlib" not in data
    assert (type(back), back.dtype, back.shape, back.tolist()) == (
        type(array),
        array.dtype,
        array.shape,
        array.tolist(),
    )
    assert path == Path("a/b")


def test_bfloat16_travels_as_float32():
    back = pickle.loads(portable.dumps(np.array([1.5, -3e38], ml_dtypes.bfloat16)))
    assert (back.dtype, back[0]) == ("float32", 1.5)


@pytest.mark.parametrize(
    ("python", "cause"),
    [
        ("nowhere/python", "There is no Python at 'nowhere/python'"),
        (".", "There is no Python in the folder"),
        ("model.onnx", "Can't start 'model.onnx'"),
        ("false", "'false' is not a working Python"),
        (3, "must be a path"),
    ],
)
def test_a_bad_path_is_refused(python, cause):
    with pytest.raises(perflab.PerflabError, match=cause):
        perflab.run(saved(RELU), {"here": {}, "there": {"python": python}})


def test_the_engine_is_not_borrowed_from_this_environment(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    with pytest.raises(perflab.PerflabError, match="'bare' has no onnxruntime and no numpy"):
        perflab.run(saved(RELU), python=environments.made("bare").name)


def test_a_sweep_takes_it_from_no_file_and_to_no_other_host():
    model, wrapper = saved(RELU), environments.telltale("wrapper", "started")
    Path("grid.toml").write_text(f'models = ["model.onnx"]\n[variants.there]\npython = "{wrapper}"')
    with pytest.raises(perflab.PerflabError, match=r"line 3.*can't have an interpreter started"):
        perflab.sweep("grid.toml")
    assert not Path("started").exists()
    with ThreadPoolExecutor() as executor, pytest.raises(perflab.PerflabError, match="can't go with --scheduler"):
        perflab.sweep(model, executor, python=wrapper)


@pytest.mark.system
def test_two_versions_are_raced_and_no_home_folder_is_stored(transformer, old_environment, monkeypatch):
    monkeypatch.setenv("HOME", str(old_environment.parent))
    command = ["run", transformer, "--budget", "0.01", "--vs", f"--python {old_environment} --off ReshapeFusion"]
    done = subprocess.run([sys.executable, "-m", "perflab", *command], capture_output=True, text=True, check=True)
    result, place = perflab.last(), f"~/{old_environment.name}"
    assert list(result.frame["engine_version"]) == [HERE, OLD]
    assert list(result.frame["outputs"]) == ["match", "match"]
    assert result.meta["versions"][f"onnxruntime in {place}"] == OLD
    assert len(result.tables["changes"])
    assert f"onnxruntime {OLD} in {place}" in done.stdout
    result.export("stored.json")
    assert str(old_environment) not in Path("stored.json").read_text() + done.stdout


@pytest.mark.system
def test_it_is_held_to_the_usual_reference_and_sees_none_of_our_packages(old_environment):
    def look():
        ours = ("onnx", "pandas", "psutil", "msgspec", "ml_dtypes", "IPython")
        # An assert would need pytest there.
        if any(map(importlib.util.find_spec, ours)) or str(old_environment) not in sys.modules["numpy"].__file__:
            raise RuntimeError("This is not that environment.")

    text = "g (float[N,4] x) => (float[N,4] y) { y = MatMul(x, w) }"
    variants = {"same": {}, "other weights": {"model": weighted(text, "other.onnx", w=normal(4, 4, seed=1))}}
    result = perflab.run(weighted(text, w=normal(4, 4)), variants, python=old_environment, sync=look, budget=0.01)
    assert list(result.frame["verdict"]) == ["baseline", "wrong"]
    assert result.meta["versions"]["onnxruntime"] == HERE


@pytest.mark.system
def test_another_minor_version_of_python(transformer, tmp_path):
    python = os.environ.get("OTHER_PYTHON") or sys.executable
    folder = environments.made(tmp_path / "other", "onnxruntime==1.25.1", "numpy", python=python)
    variants = {"here": {}, "there": {"python": environments.interpreter(folder)}}
    result = perflab.run(transformer, variants, budget=0.01)
    assert (list(result.frame["engine_version"]), set(result.frame["outputs"])) == ([HERE, "1.25.1"], {"match"})
    assert perflab.ops(transformer, runs=1, python=folder).tables["types"]["op"].isin(["MatMul"]).any()
    (minor,) = (each.name for each in (folder / "lib").iterdir())
    is_same = minor == "python{}.{}".format(*sys.version_info)
    errors = perflab.run(saved(RELU), python=folder, sync=lambda: None, budget=0.01).frame["error"].fillna("")
    assert ("can't be sent from Python" in errors[0]) != is_same


@pytest.mark.system
def test_the_other_commands_run_there(old_environment):
    text = "g (float[N,4] x) => (float[N,4] y) { a = MatMul(x, w) b = Identity(a) c = Add(b, bias) y = Relu(c) }"
    model = weighted(text, w=normal(4, 4), bias=normal(4))
    passes = perflab.passes(model, python=old_environment)
    assert {"EliminateIdentity", "MatMulAddFusion"} <= set(passes.frame.loc[passes.frame["fired"], "pass"])
    results = [
        passes,
        perflab.ops(model, runs=1, python=old_environment),
        perflab.bisect(model, python=old_environment),
        perflab.sweep(model, budget=0.01, python=old_environment),
        perflab.ablate(model, budget=0.01, python=old_environment),
        perflab.tune(model, budget=0.01, python=old_environment, engine="onnxruntime"),
    ]
    for result in results:
        assert f"onnxruntime {OLD} in " in repr(result)
        assert not any("failed" in finding for finding in result.findings)
    with pytest.raises(perflab.PerflabError, match=f"onnxruntime {OLD} has no level 'layout'"):
        perflab.run(model, python=old_environment, level="layout")
    with pytest.raises(perflab.PerflabError, match="took no node"):
        perflab.ops(model, python=old_environment, options={"provider": "azure"})


@pytest.mark.system
def test_check_starts_an_interpreter_only_if_the_user_names_it(old_environment):
    model, wrapper = saved(RELU), environments.telltale("wrapper", "started")
    result = perflab.run(model, python=wrapper, budget=0.01)
    result.export("baseline.json")
    Path("started").unlink()
    with pytest.raises(perflab.PerflabError, match=r"run with --python .*wrapper.*pass it again"):
        perflab.check(model, "baseline.json")
    stored = perflab.check(result, "baseline.json")
    assert (stored.meta["passed"], stored.frame["paired"].any()) == (True, False)
    # Another environment may stand in, and its other version is not raced against itself.
    moved = perflab.check(model, "baseline.json", python=old_environment, budget=0.01)
    assert (list(moved.frame["outputs"]), moved.frame["paired"].any()) == (["match"], False)
    assert not Path("started").exists()
    assert perflab.check(model, "baseline.json", python=[wrapper], budget=0.01).frame["paired"].all()
    assert Path("started").exists()
    with pytest.raises(perflab.PerflabError, match="names no path for --option static"):
        perflab.check(model, "baseline.json", options={"static": True})


@pytest.mark.system
def test_a_language_model_generates_there(old_environment):
    variants = {"here": {}, "there": {"python": old_environment}}
    result = perflab.generate(decoder(), variants, PROMPTS, new_tokens=4, budget=0.01)
    assert result.frame[["engine_version", "outputs"]].values.tolist() == [[HERE, "match"], [OLD, "match"]]
