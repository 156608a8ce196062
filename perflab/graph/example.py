"""A small transformer encoder with seeded weights, written the way that exporters write one."""

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

_VOCABULARY, _POSITIONS, _WIDTH, _HEADS, _LAYERS = 1000, 512, 128, 4, 2


def example_transformer() -> onnx.ModelProto:
    """Norms, GELU and shapes are spelt out in basic operators, so an engine's passes have work to do."""
    g = _Builder()
    length = g.op("Gather", g.op("Shape", "input_ids"), g.ints(1))
    positions = g.op("Gather", g.weight(_POSITIONS, _WIDTH), g.op("Range", g.ints(0), length, g.ints(1)))
    x = g.norm(g.op("Add", g.op("Gather", g.weight(_VOCABULARY, _WIDTH), "input_ids"), positions))
    seen = g.op("Cast", g.op("Unsqueeze", "attention_mask", g.ints([1, 2])), to=TensorProto.FLOAT)
    mask = g.op("Mul", g.op("Sub", g.floats(1), seen), g.floats(-1e4))
    for layer in range(_LAYERS):
        g.scope = f"encoder/layer.{layer}/attention"
        x = g.norm(g.op("Add", x, g.attention(x, mask)))
        g.scope = f"encoder/layer.{layer}/feed_forward"
        x = g.norm(g.op("Add", x, g.dense(g.gelu(g.dense(x, _WIDTH, 4 * _WIDTH)), 4 * _WIDTH, _WIDTH)))
    g.nodes[-1].output[0] = "hidden_state"
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "sequence"])
        for name in ("input_ids", "attention_mask")
    ]
    output = helper.make_tensor_value_info("hidden_state", TensorProto.FLOAT, ["batch", "sequence", _WIDTH])
    graph = helper.make_graph(g.nodes, "transformer", inputs, [output], g.weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 14)])


class _Builder:
    def __init__(self) -> None:
        self.scope = "embeddings"
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self._rng = np.random.default_rng(0)

    def op(self, kind: str, *inputs: str, **attributes: object) -> str:
        name = f"/{self.scope}/{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [f"{name}_output"], name))
        self.nodes[-1].attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
        return f"{name}_output"

    def ints(self, values: ArrayLike) -> str:
        return self._constant(np.asarray(values, np.int64))

    def floats(self, values: ArrayLike) -> str:
        return self._constant(np.asarray(values, np.float32))

    def weight(self, *shape: int, mean: float = 0) -> str:
        return self.floats(self._rng.normal(mean, 0.08, shape))

    def dense(self, x: str, size_in: int, size_out: int) -> str:
        return self.op("Add", self.op("MatMul", x, self.weight(size_in, size_out)), self.weight(size_out))

    def norm(self, x: str) -> str:
        centred = self.op("Sub", x, self.op("ReduceMean", x, axes=[-1]))
        variance = self.op("ReduceMean", self.op("Pow", centred, self.floats(2)), axes=[-1])
        scaled = self.op("Div", centred, self.op("Sqrt", self.op("Add", variance, self.floats(1e-5))))
        return self.op("Add", self.op("Mul", scaled, self.weight(_WIDTH, mean=1)), self.weight(_WIDTH))

    def gelu(self, x: str) -> str:
        gate = self.op("Add", self.op("Erf", self.op("Div", x, self.floats(2**0.5))), self.floats(1))
        return self.op("Mul", self.op("Mul", x, gate), self.floats(0.5))

    def attention(self, x: str, mask: str) -> str:
        def heads(*order: int) -> str:
            split = self._reshape(self.dense(x, _WIDTH, _WIDTH), _HEADS, _WIDTH // _HEADS)
            return self.op("Transpose", split, perm=order)

        scores = self.op("MatMul", heads(0, 2, 1, 3), heads(0, 2, 3, 1))
        scaled = self.op("Div", scores, self.floats((_WIDTH // _HEADS) ** 0.5))
        mixed = self.op("MatMul", self.op("Softmax", self.op("Add", scaled, mask), axis=-1), heads(0, 2, 1, 3))
        return self.dense(self._reshape(self.op("Transpose", mixed, perm=[0, 2, 1, 3]), _WIDTH), _WIDTH, _WIDTH)

    def _reshape(self, x: str, *tail: int) -> str:
        """Keep the first two dimensions, by reading them at run time."""
        kept = [self.op("Gather", self.op("Shape", x), self.ints(axis), axis=0) for axis in (0, 1)]
        sizes = [self.op("Unsqueeze", size, self.ints([0])) for size in kept]
        return self.op("Reshape", x, self.op("Concat", *sizes, *(self.ints([size]) for size in tail), axis=0))

    def _constant(self, array: "np.ndarray") -> str:
        self.weights.append(numpy_helper.from_array(array, f"{self.scope}/constant_{len(self.weights)}"))
        return self.weights[-1].name
