"""The models that benchmarks run."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper

_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def sentences() -> list[str]:
    """55 sentences of technical prose. They are fixed, so that figures stay comparable."""
    return Path(__file__).with_name("sentences.txt").read_text("utf-8").splitlines()


def minilm() -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def feed_forward(path: Path, blocks: int, width: int = 1536) -> Path:
    """A stack of MiniLM's feed-forward blocks on 64 tokens. Twenty of the usual width weigh as much as MiniLM."""
    rng, nodes, weights = np.random.default_rng(0), [], []
    for block in range(blocks):
        for name, shape in (("up", (384, width)), ("down", (width, 384))):
            weights.append(numpy_helper.from_array(rng.normal(0, 0.03, shape).astype(np.float32), f"{name}{block}"))
        nodes += [
            helper.make_node("MatMul", [f"x{block}", f"up{block}"], [f"wide{block}"]),
            helper.make_node("Tanh", [f"wide{block}"], [f"bent{block}"]),
            helper.make_node("MatMul", [f"bent{block}", f"down{block}"], [f"x{block + 1}"]),
        ]
    first, last = (helper.make_tensor_value_info(f"x{n}", onnx.TensorProto.FLOAT, [64, 384]) for n in (0, blocks))
    graph = helper.make_graph(nodes, "stack", [first], [last], weights)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)]), path)
    return path


def piper() -> Path:
    return Path(hf_hub_download("rhasspy/piper-voices", _VOICE))


def piper_voice() -> Any:
    from piper import PiperVoice

    return PiperVoice.load(piper(), hf_hub_download("rhasspy/piper-voices", f"{_VOICE}.json"))


def dinov2(path: Path) -> Path:
    import transformers

    return _exported(transformers.AutoModel.from_pretrained("facebook/dinov2-small"), path)


def levit(path: Path) -> Path:
    """LeViT-128S with seeded weights. Until its BatchNorms have seen data, its output ignores the input."""
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_sizes": [128, 256, 384], "num_attention_heads": [4, 6, 8], "depths": [2, 3, 4]}
    network = transformers.LevitModel(transformers.LevitConfig(**sizes)).train()
    for module in network.modules():
        if hasattr(module, "running_mean"):
            module.momentum = None
    with torch.no_grad():
        network(torch.randn(8, 3, 224, 224))
    return _exported(network, path)


def _exported(network: Any, path: Path) -> Path:
    """With a dynamic batch, and with the exporter's own optimiser off, since that is one of the peers."""
    import torch

    program = torch.onnx.export(
        network.eval(),
        (torch.zeros(2, 3, 224, 224),),
        dynamic_shapes=({0: torch.export.Dim("batch")},),
        optimize=False,
        verbose=False,
    )
    program.save(path, external_data=False)
    return path


def minilm_int8() -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"))


def two_gigabytes(path: Path, weights_apart: bool) -> Path:
    """120 square matrix products on one row, with 2.01 GB of seeded weights."""
    rng, width, layers = np.random.default_rng(0), 2048, 120
    nodes = [helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"x{n + 1}"], f"layer{n}") for n in range(layers)]
    first, last = (helper.make_tensor_value_info(f"x{n}", onnx.TensorProto.FLOAT, [1, width]) for n in (0, layers))
    graph = helper.make_graph(nodes, "large", [first], [last])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])
    for layer in range(layers):
        weight = (rng.random((width, width), np.float32) - 0.5) * np.float32((12 / width) ** 0.5)
        model.graph.initializer.append(numpy_helper.from_array(weight, f"w{layer}"))
    onnx.save(model, path, save_as_external_data=weights_apart, location=f"{path.name}.data")
    return path
