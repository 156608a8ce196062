import collections
import copy
import dataclasses
import os

import onnx
import pytest
import torch
import transformers

import perflab
from perflab import PerflabError

pytestmark = pytest.mark.frameworks
STAGES = {"capture", "decompose", "translate", "optimise", "save"}


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = torch.nn.Linear(8, 4), torch.nn.BatchNorm1d(4)
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x, mask=None, double=False):
        y = self.norm(self.linear(x)) * (2 if double else 1)
        return y if mask is None else y * mask, x.sum(1)


def interface(path):
    graph = onnx.load(path).graph
    dims = {each.name: each.type.tensor_type.shape.dim for each in (*graph.input, *graph.output)}
    return {name: [dim.dim_param or dim.dim_value for dim in each] for name, each in dims.items()}


def test_to_onnx_with_names_keywords_an_opset_and_a_batch_of_one(capfd):
    net = Net()
    net.linear.eval()
    weights = copy.deepcopy(net.state_dict())
    inputs = {"double": True, "mask": torch.ones(1, 4), "x": torch.randn(1, 8)}
    names = {"input_names": ["rows", "keep"], "output_names": ["y", "total"]}
    result = perflab.convert(net, "onnx", inputs, "out/net.onnx", dynamic={0: "n"}, opset=19, **names)
    assert set(result.frame["stage"]) - {"import", "other"} == STAGES
    assert interface("out/net.onnx") == {"rows": ["n", 8], "keep": ["n", 4], "y": ["n", 4], "total": ["n"]}
    assert onnx.load("out/net.onnx").opset_import[0].version == 19
    assert len(result.tables["checks"]) == 2
    assert (net.training, net.linear.training, net._forward_hooks) == (True, False, {})
    assert all(torch.equal(value, weights[name]) for name, value in net.state_dict().items())
    assert capfd.readouterr() == ("", "")
    assert not [finding for finding in result.findings if "This version has no" in finding]


@pytest.mark.parametrize("to", ["onnx", "exported"])
def test_a_hugging_face_model_with_its_output_object(to):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    model = transformers.BertModel(transformers.BertConfig(vocab_size=50, **sizes))
    ids = torch.arange(7)[None]
    inputs = transformers.BatchEncoding({"input_ids": ids, "attention_mask": torch.ones_like(ids)})
    result = perflab.convert(model, to, inputs, dynamic={0: "batch", 1: "tokens"})
    assert list(result.tables["checks"]["max_error"] < 1e-4) == [True, True, True]
    if to == "onnx":
        assert interface(result.meta["output"])["last_hidden_state"] == ["batch", "tokens", 16]


def test_dinov2():
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    result = perflab.convert(model, shapes={"pixel_values": (1, 3, 224, 224)})
    assert set(result.frame["stage"]) >= STAGES
    assert result.meta["max_error"] < 1e-4


def test_a_model_that_converts_wrongly_is_not_written(tmp_path):
    class Shifty(torch.nn.Module):
        def forward(self, x):
            return x + (1 if torch.compiler.is_exporting() else 0)

    (tmp_path / "out.onnx").write_text("mine")
    with pytest.raises(PerflabError, match=r"stage 'check'.*the output 'output' differs by 1,"):
        perflab.convert(Shifty(), inputs=torch.ones(2), output="out.onnx")
    assert (tmp_path / "out.onnx").read_text() == "mine"
    assert set(perflab.last().frame["stage"]) >= STAGES


def test_a_failure_names_its_stage_and_leaves_the_model_as_it_was(tmp_path):
    class Counting(Net):
        def forward(self, x):
            self.calls += 1
            return x if x.sum() > 0 else -x

    net = Counting()
    with pytest.raises(PerflabError, match=r"stage 'capture'.*data-dependent"):
        perflab.convert(net, inputs=torch.ones(2))
    assert "It stopped after" in repr(perflab.last())
    assert "Traceback" in perflab.last().tables["logs"].set_index("source")["log"]["traceback"]
    assert (net.calls.item(), net.training, os.listdir(tmp_path)) == (0, True, [".perflab"])


def test_a_model_that_changes_itself_and_has_unusual_inputs_and_outputs():
    @dataclasses.dataclass(slots=True)
    class Out:
        ids: torch.Tensor
        cache: object

    class Odd(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.seen = torch.nn.Embedding(10, 4, max_norm=0.1), []
            self.register_buffer("sparse", torch.eye(2).to_sparse(), persistent=False)

        def forward(self, ids, state):
            self.seen.append(ids if torch.compiler.is_exporting() else self.table(ids))
            return Out(ids + state.low + state.high, object())

    odd, state = Odd(), collections.namedtuple("State", "low high")(torch.ones(1), torch.ones(1))
    weight = odd.table.weight.clone()
    result = perflab.convert(odd, inputs=(torch.tensor([1]), state))
    assert list(interface(result.meta["output"])) == ["ids", "state_low", "state_high", "ids_out"]
    assert any("'cache' is a object" in finding for finding in result.findings)
    assert (odd.seen, torch.equal(odd.table.weight, weight)) == ([], True)


def test_two_models_of_one_class_get_two_files():
    names = [perflab.convert(Net(), "exported", torch.ones(2, 8), check=False).meta["output"] for _ in range(2)]
    assert names == ["Net.converted.pt2", "Net-2.converted.pt2"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"to": "onx"}, "Did you mean 'onnx'"),
        ({"to": "paddle"}, "can't go from torch module to paddle"),
        ({"to": "exported", "opset": 18}, "no use for --opset"),
        ({"to": "compile", "output": "x"}, "writes no file"),
        ({"input_names": ["a", "b"]}, "needs 1 different names"),
        ({"inputs": torch.ones(2, 7)}, "doesn't run on these inputs"),
        ({"model": torch.nn.LazyLinear(2)}, "Call it once"),
        ({"model": lambda: None, "opset": 17}, "only --scratch"),
        ({"output_names": ["x", "y"]}, "names an input already"),
        ({"model": 3}, "can't convert a int"),
    ],
)
def test_faults(options, cause):
    with pytest.raises(PerflabError, match=cause):
        perflab.convert(**{"model": Net(), "inputs": torch.ones(2, 8)} | options)


def test_compile_shows_graph_breaks_recompiles_and_the_cache(tmp_path, monkeypatch):
    def broken(x):
        y = torch.sin(x)
        torch._dynamo.graph_break()
        return y

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", place := str(tmp_path / "mine"))
    first, second, other = (
        perflab.convert(broken, "compile", torch.ones(3, dtype=dtype), scratch=tmp_path / "place")
        for dtype in (torch.float32, torch.float32, torch.float64)
    )
    assert set(first.frame["stage"]) >= {"capture", "decompose", "translate", "build kernels"}
    assert not [finding for finding in first.findings if "This version has no" in finding]
    assert first.tables["graph_breaks"]["count"].sum() >= 1
    assert (first.meta["start"], second.meta["start"]) == ("cold", "cached")
    assert other.tables["recompiles"]["reason"].str.contains("dtype").any()
    assert list((tmp_path / "place").glob("*/inductor/**/*.cpp"))
    assert os.environ.get("TORCHINDUCTOR_CACHE_DIR") == place


@pytest.mark.parametrize("dynamo", [True, False])
def test_the_users_own_export_code_gives_the_stages(dynamo):
    result = perflab.convert(lambda: torch.onnx.export(Net().eval(), (torch.ones(2, 8),), "own.onnx", dynamo=dynamo))
    assert set(result.frame["stage"]) >= STAGES - (set() if dynamo else {"decompose"})
    assert os.path.exists("own.onnx")
