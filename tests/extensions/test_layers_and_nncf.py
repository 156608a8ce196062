"""`layers` across engines, and `quantize` on OpenVINO."""

import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import torch

import perflab
from perflab import PerflabError
from perflab.commands.quantize.workbench import Ways, make_plain, write_whole_file
from perflab_openvino.quantizer import QUANTIZE_NNCF
from tests.support.applications import AMPLE
from tests.support.graphs import ops
from tests.support.layered import chain, changed, convolutions, pictures, rows, scale_weight
from tests.support.models import normal, weighted

pytestmark = pytest.mark.frameworks


def test_a_module_and_its_export_part_at_the_layer_that_was_trained_on():
    torch.manual_seed(0)
    blocks = [torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.ReLU(True), torch.nn.LayerNorm(16)) for _ in "abc"]
    net, x = torch.nn.Sequential(*blocks).eval(), torch.randn(2, 5, 16)
    file = perflab.convert(net, inputs=(x,)).meta["output"]
    assert perflab.layers(net, file, inputs=(x,)).meta["first"] is None
    with torch.no_grad():
        net[1][0].bias += 0.1
    result = perflab.layers(net, file, inputs=(x,))
    first = result.frame.set_index("tensor").loc[result.meta["first"]]
    assert (first["node"], first["op"]) == ("1.0", "linear")
    assert not any(each._forward_hooks or each._forward_pre_hooks for each in net.modules())


def test_the_second_model_runs_on_its_own_engine():
    source = chain()
    result = perflab.layers(source, changed(source, scale_weight("w2", 0.9)), rows(1)[0], engine="openvino")
    assert (result.meta["first"], result.meta["other"]["engine"]) == ("m2", "openvino")


def test_nncfs_model_is_spliced_and_written_for_openvino():
    source, samples = chain(4, 1024, touchy=2), rows(10, 1024)
    result = perflab.quantize(
        source, samples, "cosine", 0.01, "small.xml", AMPLE, threads=1, margin=0.2, recipe="quantize_nncf"
    )
    assert result.frame["error_alone"].idxmax() == 2
    assert result.tables["search"]["engine"].unique().tolist() == ["openvino"]
    # OpenVINO has no quick integer kernels on some processors.
    assert Path("small.bin").exists() == (result.meta["output"] is not None)
    if result.meta["output"]:
        exec(result.meta["code"], plain := {})
        expected = ort.InferenceSession(source).run(None, samples[0])[0]
        assert np.corrcoef(plain["run"](samples[0])[0], expected)[0, 1] > 0.99


def test_with_every_layer_attentions_own_product_is_quantised_too(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", tempfile.tempdir)
    text = """m (float[8,8] x) => (float[8,8] y) {
        q = MatMul(x, a) k = MatMul(x, b) t = Transpose(k) u = Transpose(q)
        s = MatMul(u, t) p = Softmax(s) y = MatMul(p, c) }"""
    source, feed = weighted(text, **{name: normal(8, 8, seed=n) for n, name in enumerate("abc")}), {"x": normal(8, 8)}
    with mock.patch.dict(os.environ):
        (ways := Ways()).begin(plain := make_plain(source, Path.cwd()), QUANTIZE_NNCF, [feed], feed)
        whole = ways.next()

    write_whole_file(plain, whole.file, whole.taken, Path("spliced.onnx"))
    counts = [ops(onnx.load(each)).count("QuantizeLinear") for each in (whole.file, "spliced.onnx")]
    assert counts[0] == counts[1] > len(whole.taken)


def test_nncf_is_a_pass_and_its_recipe_needs_its_engine():
    source, samples = convolutions(), pictures(4)
    result = perflab.optimize(source, only="quantize_nncf", samples=samples)
    assert "QuantizeLinear" in [each.op_type for each in onnx.load(result.meta["output"]).graph.node]
    with pytest.raises(PerflabError, match="is for openvino, which --engine or --output rules out"):
        perflab.quantize(source, samples, output="small.onnx", recipe="quantize_nncf")


def test_a_profiles_torch_module_is_quantised_on_the_inputs_that_it_got():
    torch.manual_seed(0)
    net = torch.nn.Sequential(
        *(each for _ in range(4) for each in (torch.nn.Linear(1024, 1024), torch.nn.Tanh()))
    ).eval()
    feeds = torch.randn(30, 1, 1024)
    with torch.no_grad():
        profile = perflab.profile(lambda: [net(each) for each in feeds])
        expected = net(feeds[0]).numpy()
    result = perflab.quantize(
        profile.models[0], None, "cosine", 0.01, "small.onnx", AMPLE, threads=1, margin=0.2, recipe="quantize_int8"
    )
    assert set(result.frame["precision"]) == {"int8 dynamic"}
    session = ort.InferenceSession(result.meta["output"])
    (found,) = session.run(None, {session.get_inputs()[0].name: feeds[0].numpy()})
    assert np.corrcoef(found, expected)[0, 1] > 0.99


def test_a_conversion_that_is_wrong_offers_a_line_that_shows_where():
    class Fickle(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)

        def forward(self, x):
            return self.second(self.first(x) * (2 if torch.compiler.is_exporting() else 1))

    with pytest.raises(PerflabError, match=r"`%perflab layers \w+ --inputs INPUTS --engine onnxruntime"):
        perflab.convert(net := Fickle(), inputs=(x := (torch.ones(2, 8),)))
    assert perflab.layers(net, inputs=x, engine="onnxruntime").meta["first"] is not None
