"""torch, Paddle and OpenVINO inside a profile, and two real applications from a cell to their operators."""

import gc
import subprocess
import sys
import weakref

import numpy as np
import openvino as ov
import paddle
import pytest
import torch
import transformers

import perflab
from perflab import PerflabError
from perflab.commands.profile import models as model_tables
from perflab.engines import calls
from perflab.render.views import view_of
from tests.support import paddle_models
from tests.support.kernel import Kernel
from tests.support.models import normal, weighted

pytestmark = pytest.mark.frameworks
PRODUCT = "product (float[N,64] x) => (float[N,64] y) { y = MatMul(x, w) }"


@pytest.fixture(autouse=True)
def notable(monkeypatch):
    monkeypatch.setattr(model_tables, "_NOTABLE_SHARE", 0)


def network():
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU())

        def forward(self, x, scale=1.0, *, bias=None):
            return self.layers(x.mul_(scale)) + (0 if bias is None else bias)

    return Net().eval()


def table(result, *columns):
    return result.tables["models"][list(columns)].values.tolist()


def kinds(result):
    return {each.kind for each in result.findings}


def test_only_the_outermost_module_counts_and_its_call_is_repeated_as_it_was():
    net, original = network(), torch.nn.Module.__call__
    with torch.inference_mode():
        result = perflab.profile(lambda: net(torch.ones(3, 8), 2.0, bias=torch.ones(8)))
    assert torch.nn.Module.__call__ is original
    assert table(result, "model", "engine", "calls", "shapes") == [["Net", "torch", 1, "x: 3x8; bias: 8"]]
    assert result.models[0].inputs.args[0].tolist() == [[1] * 8] * 3
    assert "autograd" not in kinds(result)
    operators = perflab.ops(result.models["Net"], runs=1)
    assert {"aten::mul_", "aten::addmm"} <= set(operators.frame["op"])
    assert list(operators.tables["inputs"]["shape"]) == ["3x8", "8"]
    assert perflab.sweep(result.models[0], budget=0.1).frame["verdict"].tolist() == ["baseline"]
    converted = perflab.convert(result.models[0])
    assert converted.meta["max_error"] < 1e-5
    assert list(perflab.ops(converted, inputs=result.models[0], runs=1).tables["inputs"]["shape"]) == ["3x8", "8"]


def test_autograd_is_pointed_out_only_where_nothing_goes_backward():
    net = network().train()
    result = perflab.profile(lambda: net(torch.ones(3, 8)), "calls")
    assert any("autograd on" in each and "`eval()`" in each for each in result.findings)
    assert "training mode" in perflab.ops(result.models[0], runs=1).findings[-1]
    assert "autograd" not in kinds(perflab.profile(lambda: net(torch.ones(3, 8)).sum().backward(), "calls"))


def test_a_profile_changes_no_value_gradient_or_random_state():
    def train():
        torch.manual_seed(0)
        net = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Dropout())
        net(x := torch.randn(4, 8, requires_grad=True)).sum().backward()
        mapped = torch.func.vmap(net[0])(torch.ones(2, 8))
        traced = torch.fx.symbolic_trace(net).code, str(torch.jit.trace(net[0], x).graph).count("aten::")
        seen.append((x.grad.tolist(), mapped.tolist(), traced, torch.rand(1).item()))

    seen = []
    train()
    perflab.profile(train)
    assert seen[0] == seen[1]


@pytest.mark.parametrize("whole", [True, False], ids=["module", "function"])
def test_compiled_code_is_not_compiled_again(whole):
    def backend(graph, inputs):
        compiled.append(graph)
        return graph

    def function(x):
        y = net(x)
        torch._dynamo.graph_break()
        return net(y)

    torch.compiler.reset()
    net, compiled = network(), []
    model = torch.compile(net if whole else function, backend=backend)
    expected, count = model(torch.ones(3, 8)), len(compiled)
    with perflab.Profiler() as profiler:
        actual = model(torch.ones(3, 8))
    model(torch.ones(3, 8))
    assert (len(compiled), actual.tolist()) == (count, expected.tolist())
    if whole:
        assert profiler.result.models["Net"].settings["level"] == "compile"


def test_modules_made_in_a_loop_are_one_row_and_a_large_one_is_not_kept_alive(monkeypatch):
    result = perflab.profile(lambda: [torch.nn.Linear(8, 8)(torch.ones(2, 8)).sum().item() for _ in range(5)], "calls")
    assert table(result, "model", "calls") == [["Linear", 5]]
    assert "loaded in a loop" in kinds(result)
    assert isinstance(result.models[0].source, torch.nn.Linear)
    twins = torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)
    assert len(perflab.profile(lambda: [each(torch.ones(8)) for each in twins]).models) == 2
    large = torch.nn.Linear(calls._MOST_HELD_BYTES // 4 // 1000, 1000, device="meta").to_empty(device="cpu")
    result, reference = perflab.profile(lambda model=large: model(torch.ones(model.in_features))), weakref.ref(large)
    del large
    gc.collect()
    assert reference() is None
    with pytest.raises(PerflabError, match="no longer exists"):
        perflab.ops(result.models[0])


def test_a_step_of_generation_is_repeated_with_its_cache():
    config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=2, vocab_size=20, bos_token_id=0, eos_token_id=None)
    model = transformers.GPT2LMHeadModel(config).eval()
    result = perflab.profile(lambda: model.generate(torch.arange(1, 6)[None], max_new_tokens=12, do_sample=False))
    assert table(result, "model", "calls") == [["GPT2LMHeadModel", 12]]
    assert not kinds(result) & {"batch of one", "new shapes", "autograd"}
    assert "aten::addmm" in set(perflab.ops(result.models[0], runs=2).frame["op"])


def test_a_data_loaders_workers_are_sampled():
    class Slow(torch.utils.data.Dataset):
        def __len__(self):
            return 8

        def __getitem__(self, index):
            return sum(number % 7 for number in range(3_000_000))

    result = perflab.profile(lambda: list(torch.utils.data.DataLoader(Slow(), num_workers=2)))
    assert view_of(result).lead.startswith("`Slow.__getitem__`")
    assert result.tables["processes"]["sampled"].sum() == 2


def test_a_paddle_layer():
    layer, original = paddle_models.Cnn(), paddle.nn.Layer.__call__
    layer.eval()
    result = perflab.profile(lambda: layer(paddle.ones([2, 3, 8, 8])))
    assert paddle.nn.Layer.__call__ is original
    assert table(result, "model", "engine", "calls", "shapes") == [["Cnn", "paddle", 1, "x: 2x3x8x8"]]
    assert "autograd" in kinds(result)
    assert any("conv" in op for op in perflab.ops(result.models[0], runs=1).frame["op"])


@pytest.mark.parametrize("full_graph", [True, False])
def test_a_paddle_layer_under_to_static_gives_the_same(full_graph):
    layer, x = paddle_models.Cnn(), paddle.ones([2, 3, 8, 8])
    layer.eval()
    expected, static = layer(x).numpy(), paddle.jit.to_static(layer, full_graph=full_graph, backend=None)
    with perflab.Profiler() as profiler:
        actual = static(x).numpy()
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert table(profiler.result, "model", "calls") == [["Cnn", 1]]


def test_a_paddle_predictor():
    layer, x = paddle_models.Cnn(), normal(2, 3, 8, 8)
    layer.eval()
    paddle_models.save(layer, "cnn", [None, 3, 8, 8])

    def create():
        config = paddle.inference.Config("cnn.json", "cnn.pdiparams")
        config.disable_glog_info()
        config.disable_onednn()
        config.set_cpu_math_library_num_threads(2)
        return paddle.inference.create_predictor(config)

    def use(predictor):
        predictor.get_input_handle("x").copy_from_cpu(x)
        predictor.run()
        predictor.run([paddle.to_tensor(x)])

    result = perflab.profile(lambda: use(create()))
    assert table(result, "model", "calls", "shapes", "settings") == [
        ["cnn.json", 2, "x: 2x3x8x8", "2 threads, onednn=false"]
    ]
    assert all(np.array_equal(each["x"], x) for each in result.models[0].samples)
    assert perflab.ops(result.models[0], runs=1).meta["variants"]["baseline"]["options"] == {"onednn": False}
    earlier = create()
    (recorded,) = perflab.profile(lambda: use(earlier)).models
    with pytest.raises(PerflabError, match=r"which file a predictor came from.*--inputs"):
        perflab.ops(recorded)
    assert list(perflab.ops("cnn.json", inputs=recorded, runs=1).tables["inputs"]["shape"]) == ["2x3x8x8"]


def compiled_product():
    return ov.Core().compile_model(
        weighted(PRODUCT, "product.onnx", w=normal(64, 64)), "CPU", {"INFERENCE_NUM_THREADS": 1}
    )


def test_openvinos_ways_in_are_one_model():
    compiled, x = compiled_product(), normal(3, 64)
    request, queue = compiled.create_infer_request(), ov.AsyncInferQueue(compiled, 2)

    def work():
        compiled(x), compiled([x]), compiled({compiled.input(0): x}), compiled.infer_new_request({"x": x.astype(float)})
        request.set_input_tensor(ov.Tensor(x))
        request.infer()
        request.start_async({0: x})
        request.wait()
        for _ in range(5):
            queue.start_async(x)
        queue.wait_all()

    result = perflab.profile(work)
    assert table(result, "engine", "calls", "shapes") == [["openvino", 11, "x: 3x64"]]
    assert [each["x"].tobytes() for each in result.models[0].samples] == [x.tobytes()] * 11
    assert perflab.trace(work).frame["calls"].sum() == 11


@pytest.mark.parametrize("earlier", [True, False])
def test_an_openvino_model_gives_its_operators(earlier):
    compiled = compiled_product() if earlier else None
    result = perflab.profile(lambda: (compiled or compiled_product())(normal(3, 64)))
    operators = perflab.ops(result.models[0], runs=2)
    assert "FullyConnected" in set(operators.frame["op"])
    assert operators.meta["variants"]["baseline"].items() >= {"engine": "openvino", "threads": 1}.items()
    race = perflab.run(result.models[0], {"as it ran": {}, "f32": {"options": {}}}, budget=0.1)
    assert list(race.frame["outputs"]) == ["match"] * 2
    if earlier:
        assert "FullyConnected" in set(perflab.ops(compiled, runs=1).frame["op"])


def test_no_framework_is_imported_and_one_that_the_code_imports_is_followed():
    script = """
import sys, perflab
assert perflab.profile(lambda: None).tables["models"].empty
assert not {"torch", "paddle", "openvino", "onnxruntime"} & set(sys.modules)
with perflab.Tracer(), perflab.Profiler() as profiler:
    import torch
    torch.nn.Linear(2, 2)(torch.ones(2))
assert [each.name for each in profiler.result.models] == ["Linear"]
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


PIPER = """
from huggingface_hub import hf_hub_download
from piper import PiperVoice
name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", each) for each in (name, f"{name}.json")))
"""
PIPELINE = """
from transformers import pipeline
embed = pipeline("feature-extraction", "sentence-transformers/all-MiniLM-L6-v2")
"""


@pytest.mark.parametrize(
    ("set_up", "cell", "model", "alias", "op"),
    [
        (
            PIPER,
            "audio = list(voice.synthesize('A slow cell. The model behind it.'))",
            "en_US-ljspeech-medium.onnx",
            "en_US-ljspeech-medium",
            "Conv",
        ),
        (
            PIPELINE,
            "vectors = embed(['A slow cell.', 'The model behind it.'])",
            "BertModel",
            "all-MiniLM-L6-v2",
            "aten::addmm",
        ),
    ],
    ids=["piper", "transformers"],
)
def test_an_application_goes_from_its_cell_to_its_operators_in_two_cells(tmp_path, set_up, cell, model, alias, op):
    with Kernel(tmp_path) as kernel:
        kernel.run(f"%load_ext perflab\n{set_up}")
        kernel.run(cell)
        kernel.run("p = %perflab profile cell")
        shown = kernel.run("%perflab ops p.models[0] --runs 2").value["text/plain"]
        assert kernel.value("p.tables['models'][['model', 'calls']].values.tolist()") == [[model, 2]]
        assert op in shown
        assert kernel.value(f"p.models[{alias!r}].name") == model


def test_what_is_first_compiled_in_a_profile_is_one_graph_that_serves_afterwards():
    def backend(graph, inputs):
        compiled.append(graph)
        return graph

    torch.compiler.reset()
    net, compiled = network(), []
    model, expected = torch.compile(net, backend=backend, fullgraph=True), net(torch.ones(3, 8))
    with perflab.Profiler():
        actual = model(torch.ones(3, 8))
    assert model(torch.ones(3, 8)).tolist() == actual.tolist() == expected.tolist()
    assert len(compiled) == 1
