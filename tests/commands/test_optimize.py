"""`optimize`, and perflab's passes in `run` and `passes`, through real workers."""

import ctypes
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import perflab
from perflab import PerflabError
from perflab.graph.passes import catalogue
from tests.support.graphs import assert_same, ops
from tests.support.models import RELU, model, saved

FEED = {"input_ids": np.arange(10).reshape(2, 5), "attention_mask": np.ones((2, 5), np.int64)}


@pytest.fixture(autouse=True)
def no_passes_of_other_tests(monkeypatch):
    monkeypatch.setattr(catalogue, "_own", {})


def files():
    return sorted(set(os.listdir()) - {".perflab"})


def test_the_main_job(transformer):
    original = onnx.load(transformer)
    onnx.helper.set_model_props(original, {"licence": "é"})
    original.producer_name, original.doc_string, original.model_version = "maker", "about", 7
    untouched = original.SerializeToString()
    result = perflab.optimize(original, off=["fuse_conv_bn"], output="out dir/é.onnx", shapes={"input_ids": (1, 16)})
    written, frame = onnx.load("out dir/é.onnx"), result.frame.set_index("pass")
    assert original.SerializeToString() == untouched
    assert os.listdir("out dir") == ["é.onnx"]
    onnx.checker.check_model(written, full_check=True)
    assert_same(original, written, [FEED], 1e-6)
    for part in ("metadata_props", "producer_name", "doc_string", "model_version", "opset_import", "ir_version"):
        assert getattr(written, part) == getattr(original, part)
    assert (
        list(frame.loc[["fold_shapes", "fuse_conv_bn", "quantize_int8", "onnxslim"], "enabled"]) == [True] + [False] * 3
    )
    assert (frame["nodes_before"].iloc[0], frame["nodes_after"].iloc[-1]) == (len(ops(original)), len(ops(written)))
    assert frame.loc["fold_shapes", "rewrites"] > 0 < frame.loc["fold_shapes", "seconds"]
    assert list(result.tables["operators"].set_index("op").loc["Concat"]) == [8, 0]
    cases = result.tables["checks"]["inputs"]
    assert list(cases.str.split(",").str[0].unique()) == ["input_ids 1x16", "input_ids 2x19"]
    assert cases.str.endswith("with padding").any()
    views = result.tables["views"]
    assert list(views) == ["node", "op", "inplace", "reason", "bytes"]
    assert list(views.loc[views["inplace"], "bytes"]) == [16 * 128 * 4] * 8
    assert result.tables["peak"]["bytes"].sum() == result.meta["peak_bytes"] <= result.meta["peak_unshared_bytes"]
    assert "no speed-up" in " ".join(result.findings)
    stored = perflab.load(result.id)
    assert repr(stored) == repr(result)
    before, after = ({text.get_text() for text in axes.texts} for axes in stored.plot("fold_shapes").axes)
    assert any(label.startswith("Concat") for label in before)
    assert {"Reshape [0,0,4,32]", "Reshape [0,0,128]"} & after
    assert stored.export("r.html").read_text("utf-8").count("<img") >= 3
    with pytest.raises(PerflabError, match="Did you mean 'memory'"):
        stored.plot("memroy")


def test_a_users_pass_runs_and_is_counted():
    @perflab.graph_pass
    def relu_to_max(model):
        """Relu becomes Max."""
        (node,) = model.graph
        node.op_type = "Max"
        node.resize_inputs(2)
        node.replace_input_with(1, ir.val("zero", const_value=ir.tensor(np.float32(0))))
        model.graph.register_initializer(node.inputs[1])

    row = perflab.optimize(saved(RELU), on=[relu_to_max]).frame.set_index("pass").loc["relu_to_max"]
    assert list(row[["owner", "rewrites", "description"]]) == ["user", 1, "Relu becomes Max."]
    assert ops(onnx.load("model.optimized.onnx")) == ["Max"]


def to_abs(model: onnx.ModelProto):
    model.graph.node[0].op_type = "Abs"


def fix_the_batch(model: onnx.ModelProto):
    model.graph.node[0].output[0] = "r"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([1, -1]), "shape"))
    model.graph.node.append(onnx.helper.make_node("Reshape", ["r", "shape"], ["y"]))


def rename(model):
    model.graph.outputs[0].name = "other"


@pytest.mark.system
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (to_abs, "'bad' breaks the model: the output 'y' differs by .* Nothing was written"),
        (fix_the_batch, "'bad' breaks the model: at x 2x4, the output 'y' differs in shape"),
        (rename, "'bad' changed the names"),
        (lambda model: 1 / 0, "'bad' failed: ZeroDivisionError"),
        (lambda model: ctypes.string_at(0), "'bad' failed.*SIGSEGV"),
    ],
)
def test_a_guilty_pass_is_named_and_nothing_is_written(function, message):
    perflab.graph_pass(lambda model: 0, name="before")
    perflab.graph_pass(name="bad")(function)
    perflab.graph_pass(lambda model: 0, name="after")
    Path("out.onnx").write_text("old")
    with pytest.raises(PerflabError, match=message):
        perflab.optimize(model(RELU), on=["before", "bad", "after"], output="out.onnx")
    assert (files(), Path("out.onnx").read_text()) == (["out.onnx"], "old")


@pytest.mark.system
def test_a_pass_that_goes_on_writing_after_an_interrupt_leaves_nothing(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path_factory.mktemp("scratch")))
    user = os.getpid()

    @perflab.graph_pass
    def litter(model):
        for number in range(10**6):
            Path(tempfile.gettempdir(), str(number)).mkdir(parents=True)
            if number == 1000:
                os.kill(user, signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        perflab.optimize(model(RELU), on=["litter"], output="out.onnx")
    assert files() == os.listdir(scratch) == []


@pytest.mark.system
@pytest.mark.parametrize(
    ("body", "finding"),
    [
        ("r = RandomNormalLike(x) y = Add(x, r)", "proves little: 'y' is random"),
        ("y = Sub(x, x)", "proves little: the outputs ignore the input"),
        ("y = Reshape(x, row)", "The check at x 2x4 was skipped, because the original rejects it"),
        ("i = Identity(x) y = my.Special(i)", "could not be checked.*Special"),
    ],
)
def test_a_weak_check_says_so(body, finding):
    header = '<ir_version: 8, opset_import: ["" : 18, "my" : 1]>'
    result = perflab.optimize(
        model(f"{header} g (float[N,4] x) => (float[?,4] y) <int64[2] row = {{1,4}}> {{ {body} }}")
    )
    assert re.search(finding, " ".join(result.findings))
    assert ops(onnx.load("model.optimized.onnx"))[-1] == body.split("= ")[-1].split("(")[0].removeprefix("my.")


@pytest.mark.system
@pytest.mark.parametrize(
    ("name", "sign"),
    [("quantize_int8", "MatMulInteger"), ("float16", "Cast"), ("onnxslim", "MatMul"), ("onnxsim", "MatMul")],
)
def test_lossy_passes_and_other_optimisers(transformer, name, sign):
    result = perflab.optimize(transformer, only=[name], output="out.onnx", shapes={"sequence": 8})
    lossy = catalogue.catalogue()[name].tolerance is not None
    assert sign in ops(onnx.load("out.onnx"))
    assert result.frame.set_index("pass").loc[name, "rewrites"] > 0
    assert (result.meta["max_error"] > 1e-4) == lossy == ("is lossy" in " ".join(result.findings))
    assert_same(onnx.load(transformer), onnx.load("out.onnx"), [FEED], result.meta["options"]["tolerance"])


@pytest.mark.system
def test_external_weights_stay_external_and_the_originals_are_safe(transformer):
    Path("blobs").mkdir()
    Path("snapshot").mkdir()
    onnx.save(onnx.load(transformer), "blobs/m.onnx", save_as_external_data=True, location="out.onnx.data")
    for name in os.listdir("blobs"):
        Path("snapshot", name).symlink_to(Path("..", "blobs", name))
    perflab.optimize("snapshot/m.onnx", output="out.onnx")
    assert Path("out.onnx").stat().st_size < Path("out.onnx.data").stat().st_size / 10
    assert_same(onnx.load(transformer), onnx.load("out.onnx"), [FEED], 1e-6)
    for output, message in (("blobs/out.onnx", "is the original's weights"), ("snapshot/m.onnx", "model itself")):
        with pytest.raises(PerflabError, match=message):
            perflab.optimize("blobs/m.onnx", output=output, verify=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"off": ["fuse_reshape"]}, "Did you mean 'fuse_reshapes'"),
        ({"off": ["ConstantFolding"]}, "the engine's pass"),
        ({"only": ["map_ops"], "off": ["map_ops"]}, "both on and off"),
        ({"output": "."}, "is a folder"),
        ({"shapes": {"z": (1, 4)}}, "no input or dimension 'z'"),
    ],
)
def test_misuse_is_named(arguments, message):
    with pytest.raises(PerflabError, match=message):
        perflab.optimize(model(RELU), **arguments)
    assert files() == []


@pytest.mark.system
def test_our_passes_race_in_run(transformer):
    perflab.graph_pass(lambda model: 1 / 0, name="bad")
    variants = {
        "plain": {},
        "ours": {"on": ["inplace_views", "fold_shapes"]},
        "int8": {"on": "quantize_int8"},
        "bad": {"on": "bad"},
    }
    result = perflab.run(transformer, variants, shapes={"sequence": 8}, level="none", budget=0.01)
    assert list(result.frame["verdict"][2:]) == ["wrong", "failed"]
    assert result.frame["max_error"][1] == 0
    findings = " ".join(result.findings)
    for text in ("'ours' changed the executed graph", "fold_shapes made", "no speed-up", "'bad' failed"):
        assert text in findings
    with pytest.raises(PerflabError, match="Did you mean 'fold_shapes'"):
        perflab.run(transformer, on=["fold_shape"])


@pytest.mark.system
def test_passes_lists_ours_beside_the_engines(transformer):
    result = perflab.passes(transformer, on=["inplace_views"])
    frame = result.frame.set_index("pass")
    assert list(frame.loc["fold_shapes", ["owner", "enabled", "fired"]]) == ["perflab", False, False]
    assert frame.loc["fold_shapes", "rewrites"] > 0
    assert (frame["description"].str.len() > 10).all()
    assert result.tables["views"]["inplace"].sum() == frame.loc["inplace_views", "rewrites"] > 0
    assert "would fire" in repr(result)


def test_pandas_is_not_imported_before_the_passes_have_started():
    script = "import sys, perflab.commands.optimize.optimizing; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
