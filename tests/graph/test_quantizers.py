"""Each quantiser on a whole model, and spliced into the float one layer by layer."""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from perflab import PerflabError
from perflab.commands.quantize.workbench import Ways, make_plain, write_whole_file
from perflab.graph.passes.catalogue import PassConfig
from perflab.graph.quantizers.calibration import Histogram
from perflab.graph.quantizers.int8 import QUANTIZE_INT8, QUANTIZE_INT8_STATIC, quantize_int8_static
from perflab.graph.quantizers.layers import find_layers
from perflab.graph.quantizers.weights import QUANTIZE_INT4, QUANTIZE_INT8_WEIGHTS, quantize_int4
from tests.support.graphs import ops
from tests.support.layered import chain, convolutions, pictures, rows
from tests.support.models import RELU, model, normal, weighted


@pytest.fixture(autouse=True)
def usual_temporary_folder(monkeypatch):
    """`Ways` moves it, as it may in its worker."""
    monkeypatch.setattr(tempfile, "tempdir", tempfile.tempdir)


def answer(file, feed):
    return ort.InferenceSession(file).run(None, feed)[0]


def error(file, source, feed):
    return np.linalg.norm(answer(file, feed) - (expected := answer(source, feed))) / np.linalg.norm(expected)


def begun(source, spec, feeds):
    (folder := Path("work").absolute()).mkdir()
    (ways := Ways()).begin(plain := make_plain(source, folder), spec, feeds, feeds[0])
    return plain, ways


def written(plain, whole, choice):
    write_whole_file(plain, whole.file, choice, file := Path("spliced.onnx"))
    onnx.checker.check_model(file, full_check=True)
    return file


@pytest.mark.parametrize(
    ("spec", "operator", "most"),
    [
        (QUANTIZE_INT8, "MatMulInteger", 0.05),
        (QUANTIZE_INT8_WEIGHTS, "MatMulNBits", 0.05),
        (QUANTIZE_INT4, "MatMulNBits", 0.3),
    ],
    ids=lambda each: getattr(each, "name", None),
)
def test_just_the_chosen_products_are_quantised(spec, operator, most):
    source, (feed,) = chain(3), rows(1)
    plain, ways = begun(source, spec, [feed])
    whole = ways.next()
    assert (whole.taken, ways.next()) == ([0, 1, 2], None)
    assert error(written(plain, whole, ()), source, feed) < 1e-6
    for choice in ([0], [1], [0, 2], [0, 1, 2]):
        made = onnx.load(file := written(plain, whole, choice))
        assert ops(made).count(operator) == len(choice)
        assert [node.name for node in made.graph.node if node.op_type == "MatMul"] == [
            f"/block{n}/MatMul" for n in range(3) if n not in choice
        ]
        assert 1e-4 < error(file, source, feed) < most


@pytest.mark.parametrize("opset", [11, 18])
def test_any_choice_of_convolutions_runs_in_integers(opset):
    source, feeds = convolutions(opset), pictures(8)
    plain, ways = begun(source, QUANTIZE_INT8_STATIC, feeds)
    wholes = list(iter(ways.next, None))
    assert [each.label for each in wholes] == ["min-max", "least squares", "percentile"]
    assert [each.op for each in plain.layers] == ["Conv", "Conv", "Conv", "Gemm"]
    assert {(a, b) for a, b, _ in wholes[0].links} == {(0, 1), (1, 2), (0, 2)}
    for count, whole in enumerate(wholes, 1):
        for choice in itertools.combinations(range(3), count):
            file, options = written(plain, whole, choice), ort.SessionOptions()
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
            options.optimized_model_filepath = "executed.onnx"
            ort.InferenceSession(file, options)
            assert ops(onnx.load("executed.onnx")).count("QLinearConv") == count
            assert 0 < error(file, source, feeds[0]) < 0.03


def test_a_written_file_keeps_the_sources_metadata_and_its_weights_apart():
    made = onnx.load(chain(3))
    onnx.helper.set_model_props(made, {"labels": "é"})
    onnx.save(made, source := Path("apart.onnx").absolute(), save_as_external_data=True, location="apart.bin")
    plain, ways = begun(source, QUANTIZE_INT8, rows(1))
    file = written(plain, ways.next(), [0])
    Path("work").rename("gone")
    assert error(file, source, rows(1)[0]) < 0.05
    assert onnx.load(file).metadata_props == made.metadata_props
    assert file.stat().st_size < Path("spliced.onnx.data").stat().st_size < Path("apart.bin").stat().st_size


def test_as_a_pass_it_keeps_to_the_range_that_is_safe_on_every_processor():
    made = quantize_int8_static(onnx.load(convolutions()), PassConfig(calibration=pictures(2)))
    kernels = [onnx.numpy_helper.to_array(each) for each in made.graph.initializer if len(each.dims) == 4]
    assert [(each.dtype.name, int(abs(each).max())) for each in kernels] == [("int8", 64)] * 3


def test_a_pass_says_what_it_lacks():
    with pytest.raises(PerflabError, match="calibrated on real inputs, and there are none"):
        quantize_int8_static(onnx.load(convolutions()), PassConfig())
    with pytest.raises(PerflabError, match="no MatMul or Gemm with float32 weights"):
        quantize_int4(model(RELU))


def test_layers_in_branches_are_listed_and_products_of_activations_are_not():
    text = """m (float[4,4] x, bool c) => (float[4,4] y) { a = MatMul(x, x) b = MatMul(a, w) y = If(c) <
        then_branch = t () => (float[4,4] p) { p = MatMul(b, w) },
        else_branch = e () => (float[4,4] q) { q = Neg(b) }> }"""
    layers = find_layers(onnx.load(weighted(text, w=normal(4, 4))).graph)
    assert [(each.weights, each.nested) for each in layers] == [(16, False), (16, True)]


def test_the_rules_differ_in_what_they_make_of_an_outlier():
    histogram = Histogram()
    for seed in range(10):
        histogram.add(normal(40_000, seed=seed))
    histogram.add(np.array([60, np.inf, np.nan], "float32"))
    assert histogram.min_max()[1] == 60
    assert histogram.percentile() == pytest.approx((-4.3, 4.3), abs=0.5)
    assert 4 < histogram.least_squares()[1] < 60
