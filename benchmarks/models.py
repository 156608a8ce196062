"""The models that benchmarks run."""

from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper


def minilm() -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def feed_forward(path: Path, blocks: int) -> Path:
    """A stack of MiniLM's feed-forward blocks on 64 tokens. Twenty weigh as much as MiniLM does."""
    rng, nodes, weights = np.random.default_rng(0), [], []
    for block in range(blocks):
        for name, shape in (("up", (384, 1536)), ("down", (1536, 384))):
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
