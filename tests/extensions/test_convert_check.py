"""What `convert` holds an export to: the exporter's guards, masks, rounding, and sizes that make sense."""

import os
import subprocess
import sys

import pytest
import torch
import transformers

import perflab
from perflab import PerflabError
from perflab_torch.converter import TorchConverter

pytestmark = pytest.mark.frameworks


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(
    ("function", "bound"),
    [
        (lambda x: x.sin() if x.shape[1] > 300 else x.cos(), "n <= 300"),
        (lambda x: x.sin() if x.shape[1] % 2 else x.cos(), "n % 2"),
    ],
    ids=["large", "odd"],
)
def test_a_branch_on_a_free_size_is_refused(function, bound):
    with pytest.raises(PerflabError, match=f"holds only where .*{bound}"):
        perflab.convert(Calling(function), inputs=torch.randn(2, 8), dynamic={1: "n"}, output="out.onnx")
    assert not os.path.exists("out.onnx")


def test_a_bound_that_the_source_has_too_is_reported():
    table = torch.randn(50)
    result = perflab.convert(Calling(lambda x: x + table[: x.shape[1]]), inputs=torch.randn(2, 8), dynamic={1: "n"})
    assert result.meta["outputs"] == "match"
    assert "source fails" in set(result.tables["bounds"]["outcome"])
    assert any("holds only where n <= 50" in finding for finding in result.findings)


def test_sizes_that_depend_on_each_other_are_changed_together():
    class Joined(torch.nn.Module):
        def forward(self, past, new, weights):
            return torch.cat([past, new], 1) * weights

    inputs = {"past": torch.randn(2, 12), "new": torch.randn(2, 3), "weights": torch.randn(2, 15)}
    result = perflab.convert(Joined(), inputs=inputs, dynamic={name: {1: f"{name}_size"} for name in inputs})
    assert list(result.tables["checks"]["outputs"]) == ["match", "match"]


def test_an_export_that_lost_its_mask_is_refused():
    class Pooled(torch.nn.Module):
        def forward(self, x, mask):
            return (x if torch.compiler.is_exporting() else x * mask[..., None]).sum(1)

    with pytest.raises(PerflabError, match="with padding, the output 'output' differs"):
        perflab.convert(Pooled(), inputs={"x": torch.randn(2, 6, 4), "mask": torch.ones(2, 6)})


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_rounding_is_no_fault_near_zero_or_in_half_precision(dtype):
    torch.manual_seed(0)
    body = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU(), torch.nn.LayerNorm(64)).to(dtype)
    weights = [each.clone() for each in body.parameters()]
    result = perflab.convert(lambda x: (body(x), body(x).mean(-1)), inputs=torch.randn(2, 64).to(dtype))
    assert (result.meta["outputs"], result.meta["options"]["precision"]) == ("match", str(dtype)[6:])
    assert all(map(torch.equal, weights, body.parameters()))


def test_an_export_whose_check_proves_nothing_says_so():
    result = perflab.convert(Calling(lambda x: (x - 99).relu()), inputs=torch.randn(2, 8))
    assert result.meta["outputs"] == "not checked"
    assert "Outputs are not checked." in " ".join(str(result).split())


def test_a_tokenizers_output_is_taken_as_it_comes():
    tokenizer = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    inputs = tokenizer(["A short one.", "And one that is somewhat longer."], padding=True, return_tensors="pt")

    class Pooled(torch.nn.Embedding):
        def forward(self, input_ids, attention_mask):
            return (super().forward(input_ids) * attention_mask[..., None]).sum(1)

    result = perflab.convert(Pooled(tokenizer.vocab_size, 4), inputs=inputs, dynamic={0: "batch", 1: "tokens"})
    assert result.meta["outputs"] == "match"
    assert "The model doesn't take 'token_type_ids', so that was left out." in result.findings


@pytest.mark.parametrize("precision", ["fp32", "int4"])
def test_a_decoder_from_the_genai_builder_runs_with_no_inputs(precision):
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=128, num_hidden_layers=2, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained("llama")
    transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2").save_pretrained("llama")
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-i", "llama", "-o", "built"]
    subprocess.run([*builder, "-p", precision, "-e", "cpu"], check=True, capture_output=True)
    result = perflab.run("built/model.onnx", budget=0.05)
    assert result.frame.loc[0, ["verdict", "outputs"]].tolist() == ["baseline", "match"]
    checks = perflab.optimize("built/model.onnx", output="out/model.onnx").tables["checks"]
    assert checks["inputs"].str.endswith("in a step with a past").any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_weights_too_large_for_memory_are_put_back_too(dtype, monkeypatch):
    monkeypatch.setattr("perflab.core.machine.free_memory", lambda: 0)
    table = torch.nn.Embedding(5, 3, max_norm=0.1).to(dtype)
    table.register_buffer("odd", torch.ones(3, dtype=torch.bool))
    before = table.weight.clone()
    with TorchConverter().borrow(table):
        table(torch.arange(5))
        assert not torch.equal(table.weight, before)
    assert torch.equal(table.weight, before)
