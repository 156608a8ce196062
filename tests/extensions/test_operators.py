from collections import OrderedDict
from pathlib import Path

import numpy as np
import paddle
import pytest
import torch

import perflab
from perflab.core.document import Document
from perflab.timeline.chrome_json import parse
from perflab_openvino.operators import single_runs
from perflab_torch.operators import read_profile
from tests.support.traces import column, event, written

pytestmark = pytest.mark.frameworks
X = (torch.ones(2, 16),)


def network():
    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.attention = torch.nn.Linear(16, 16)

        def forward(self, x):
            return self.attention(x).tanh() + x

    layers = torch.nn.Sequential(Block(), Block())
    return torch.nn.Sequential(OrderedDict(encoder=torch.nn.Sequential(OrderedDict(layer=layers)))).eval()


@pytest.fixture(scope="module")
def everywhere(tmp_path_factory):
    variants = {"eager": {}, "exported": {"level": "exported"}}
    variants |= {"onnxruntime": {"engine": "onnxruntime"}, "openvino": {"engine": "openvino"}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PERFLAB_HOME", str(tmp_path_factory.mktemp("store")))
        return perflab.ops(network(), inputs=X, runs=4, variants=variants, threads=1)


@pytest.mark.parametrize(
    ("variant", "op"),
    [("eager", "aten::addmm"), ("exported", "aten::addmm"), ("onnxruntime", "Gemm"), ("openvino", "FullyConnected")],
)
def test_each_engine_gives_the_same_schema_and_the_same_modules(everywhere, variant, op):
    nodes = everywhere.frame[everywhere.frame["variant"] == variant]
    products = nodes[nodes["op"].str.endswith(op)]
    assert column(products, "calls", "module") == {f"encoder/layer.{n}/attention": 4 for n in range(2)}
    assert products["shapes"].str.contains("2x16, 16x16").all()
    assert products["node"].nunique() == 2
    assert (set(nodes["device"]), nodes["share"].sum()) == ({"cpu"}, pytest.approx(1))
    assert not nodes["op"].str.contains("perflab").any()
    assert column(everywhere.tables["variants"], "overhead")[variant] > 0
    if not op.startswith("aten"):
        assert set(products["flops"]) == {2 * 2 * 16 * 16}


def test_openvinos_nodes_under_a_microsecond_have_rows():
    # A view does no work, so its counter reads 0 on any processor.
    class Viewed(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x.tanh().reshape(4, 8))

    result = perflab.ops(Viewed(8, 8).eval(), inputs=X, runs=4, engine="openvino", threads=1)
    calls = column(result.tables["types"], "calls")
    assert (calls["Reshape"], calls["FullyConnected"]) == (4, 4)
    assert not {"Parameter", "Result", "Constant"} & set(calls)


def test_torch_gives_the_kernels_of_a_compiled_model():
    result = perflab.ops(network(), inputs=X, runs=2, level="compile", threads=1)
    calls = column(result.tables["types"], "calls")
    assert sum(count for op, count in calls.items() if op.startswith("cpp_fused") and "tanh" in op) == 4
    assert all(op.startswith(("aten::", "cpp_fused")) for op in calls)


def test_torchs_fused_transformer_path_is_the_one_that_is_profiled():
    layer = torch.nn.TransformerEncoderLayer(16, 2, 16, batch_first=True).eval()
    result = perflab.ops(layer, inputs=(torch.ones(1, 4, 16),), runs=1, threads=1)
    assert "aten::_transformer_encoder_layer_fwd" in set(result.frame["op"])


def test_on_a_device_a_torch_operator_has_the_time_of_its_kernels():
    """As Kineto writes them. No GPU made these events."""
    events = [
        event("perflab run", 0, 100, "user_annotation"),
        event("aten::linear", 10, 20, "cpu_op", **{"External id": 1}),
        event("aten::addmm", 12, 10, "cpu_op", **{"External id": 2}),
        event("sgemm", 40, 50, "kernel", 0, 7, **{"External id": 2}),
        event("perflab run", 40, 50, "gpu_user_annotation", 0, 7),
    ]
    (calls,) = read_profile(parse(Document.read(Path(written(events)))).events, "cuda").runs
    assert [call[:3] for call in calls] == [("aten::linear", "linear", 0), ("aten::addmm", "linear", 50e-6)]


def test_openvinos_running_means_give_single_runs_without_the_warm_up():
    true = np.array([[90_000, 900], [5000, 9], [5000, 9], [4000, 5], [6000, 7], [5000, 6]])
    means = np.floor(true.cumsum(axis=0) / np.arange(1, 7)[:, None]) * 1e-6
    times, exact = single_runs(means)
    assert exact.tolist() == [True, False]
    assert times[3:, 0] * 1e6 == pytest.approx([4000, 6000, 5000], abs=6)
    assert times[3:, 1] * 1e6 == pytest.approx([6, 6, 6], abs=2)


class Branching(paddle.nn.Layer):
    def forward(self, x):
        return paddle.matmul(x, x) if x.sum() > 0 else x.sin()


def test_paddle_gives_types_and_an_if_is_not_counted_again():
    paddle.jit.save(Branching(), "branch", input_spec=[paddle.static.InputSpec([400, 400], name="x")])
    result = perflab.ops("branch.json", inputs=(np.ones((400, 400), np.float32),), runs=3, options={"onednn": False})
    calls = column(result.frame, "calls")
    assert (calls["if"], calls["matmul"], "sin" in calls) == (3, 3, False)
    assert result.frame["node"].isna().all()
    assert result.frame["share"].sum() == pytest.approx(1)
    assert result.tables["variants"]["outside_s"].item() > 0
    assert "matmul" in result._repr_html_()


def test_conversion_stages_are_spans():
    with perflab.Tracer() as tracer:
        converted = perflab.convert(network(), to="onnx", inputs=X, output="out.onnx")
    stages = tracer.result.tables["spans"].query("category == 'conversion'")
    assert {"capture", "translate", "save"} <= set(stages["name"]) <= set(converted.frame["stage"])
