"""An ONNX model's inputs, with the head count and head size of a decoder's past where it leaves them open."""

import dataclasses
import math
import re
from collections.abc import Iterator
from pathlib import Path

import onnx

from perflab.core.errors import PerflabError
from perflab.engines.past_spec import PastSpec
from perflab.engines.protocol import InputSpec
from perflab.graph.files import read_outline

# Operators that pass indices on unchanged, between an input and the table that it indexes.
_CARRIERS = frozenset({"Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"})
_Sizes = tuple[int | None, ...]
_PAST = re.compile("past|cache|kv", re.IGNORECASE)
# By domain and operator: the places of the past keys and the past values among a node's inputs.
_ATTENTION = {
    ("com.microsoft", "GroupQueryAttention"): (3, 4),
    ("com.microsoft", "SparseAttention"): (3, 4),
    ("com.microsoft", "MultiHeadAttention"): (6, 7),
    ("com.microsoft", "DecoderMaskedMultiHeadAttention"): (5, 6),
    ("", "Attention"): (4, 5),
}
_KEEP_WIDTH = frozenset({"Add", "Mul", "Cast", "Identity", "RotaryEmbedding"})
# Shape inference reads the values of small weights only, such as a Reshape's target.
_SMALL_WEIGHT = 64


def read_inputs(model: Path) -> list[InputSpec]:
    proto = read_outline(model)[0]
    graph = proto.graph
    dims = (dim for value in graph.input for dim in value.type.tensor_type.shape.dim)
    # protobuf gives bytes for a string that is not UTF-8.
    if bytes in map(type, [*(value.name for value in graph.input), *(dim.dim_param for dim in dims)]):
        raise PerflabError(f"{model.name!r} is damaged: the name of an input or of a dimension is not text.")
    weights = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    limits = _index_limits(graph, weights)
    specs = [
        InputSpec(value.name, _dtype(value.type), _shape(value.type), value.name in weights, limits.get(value.name))
        for value in graph.input
    ]
    return with_past_sizes(proto, specs)


def _dtype(kind: onnx.TypeProto) -> str:
    if not kind.HasField("tensor_type"):
        return str(kind.WhichOneof("value")).removesuffix("_type")
    if kind.tensor_type.elem_type not in onnx.helper.get_all_tensor_dtypes():
        return "undefined"
    return onnx.helper.tensor_dtype_to_np_dtype(kind.tensor_type.elem_type).name


def _shape(kind: onnx.TypeProto) -> tuple[int | str | None, ...] | None:
    if not kind.tensor_type.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in kind.tensor_type.shape.dim
    )


def _index_limits(graph: onnx.GraphProto, weights: dict[str, tuple[int, ...]]) -> dict[str, int]:
    """For each input that indexes weights, the length of the shortest of them."""
    origins = {value.name: value.name for value in graph.input}
    limits: dict[str, int] = {}
    for node in graph.node:
        if node.op_type in _CARRIERS and node.input and node.input[0] in origins:
            origins[node.output[0]] = origins[node.input[0]]
        elif node.op_type == "Gather" and len(node.input) == 2 and node.input[1] in origins:
            axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 0)
            dims, name = weights.get(node.input[0], ()), origins[node.input[1]]
            if -len(dims) <= axis < len(dims):
                limits[name] = min(dims[axis], limits.get(name, dims[axis]))
    return limits


def with_past_sizes(model: onnx.ModelProto, specs: list[InputSpec]) -> list[InputSpec]:
    """The specs, with a `PastSpec` for each past of which the graph shows more than its declaration."""
    pasts = {
        spec.name: spec for spec in specs if len(spec.shape or ()) > 2 and _PAST.search(f"{spec.name} {spec.shape}")
    }
    if not pasts:
        return specs
    # A batch and a length are all that a past needs to leave open.
    open_heads = any(sum(not isinstance(dim, int) for dim in spec.shape or ()) > 2 for spec in pasts.values())
    graph = _Graph(_inferred(model) if open_heads else model.graph)
    for name, spec in pasts.items():
        readers = graph.readers.get(name, [])
        rank = len(spec.shape or ())
        shown = [sizes for node in readers for sizes in graph.sizes_at(node, name) if len(sizes) == rank]
        shown += [_but(sizes, -2) for sizes in graph.present(name) if len(sizes) == rank]
        sizes = tuple(next((each[axis] for each in shown if each[axis]), None) for axis in range(rank))
        steps_only = any(node.op_type == "GroupQueryAttention" for node in readers)
        if any(sizes) or steps_only:
            pasts[name] = PastSpec(**dataclasses.asdict(spec), sizes=sizes, steps_only=steps_only)
    return [pasts.get(spec.name, spec) for spec in specs]


class _Graph:
    """A graph and its branches, indexed by the names of their values."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.shapes: dict[str, _Sizes] = {}
        self.writers: dict[str, onnx.NodeProto] = {}
        self.readers: dict[str, list[onnx.NodeProto]] = {}
        graphs = [graph]
        for each in graphs:
            for value in (*each.input, *each.value_info, *each.output):
                dims = value.type.tensor_type.shape.dim
                self.shapes[value.name] = tuple(dim.dim_value if dim.dim_value > 0 else None for dim in dims)
            self.shapes |= {tensor.name: tuple(tensor.dims) for tensor in each.initializer}
            for node in each.node:
                self.writers |= dict.fromkeys(filter(None, node.output), node)
                for name in node.input:
                    self.readers.setdefault(name, []).append(node)
                graphs += [attribute.g for attribute in node.attribute if attribute.HasField("g")]

    def present(self, past: str) -> Iterator[_Sizes]:
        """The shape of the output that is fed back as this past, if its length is where it usually is."""
        for name in {re.sub("past(_key_values)?", "present", past), past.replace("past", "present")} - {past}:
            if len(sizes := self.shapes.get(name, ())) > 2 and sizes[-2] is None:
                yield sizes

    def sizes_at(self, node: onnx.NodeProto, past: str) -> Iterator[_Sizes]:
        """What a node that reads the past requires of its shape."""
        numbers = {attribute.name: attribute.i for attribute in node.attribute}
        inputs = dict(enumerate(node.input))
        places = _ATTENTION.get((node.domain, node.op_type), ())
        if node.op_type == "Concat":
            for name in (*node.input, *node.output):
                yield _but(self.shapes.get(name, ()), numbers.get("axis", 0))
        elif (node.domain, node.op_type) == ("com.microsoft", "Attention") and inputs.get(4) == past:
            heads, packed = numbers.get("num_heads"), self._width(inputs[1])
            yield 2, None, heads, None, _share(packed, 3 * (heads or 0))
        elif past in (pasts := [inputs.get(place) for place in places]):
            query, new = inputs[0], inputs.get(1 + pasts.index(past), "")
            query_heads = numbers.get("num_heads") or numbers.get("q_num_heads", 0)
            heads = numbers.get("kv_num_heads", query_heads)
            if len(self.shapes.get(new, ())) == 4:
                yield _but(self.shapes[new], 2)
            elif new:
                size = _share(self._width(new), heads) or _share(self._width(query), query_heads)
                yield None, heads, None, size
            else:
                yield None, heads, None, _share(self._width(query), query_heads + 2 * heads)

    def _width(self, name: str) -> int | None:
        """The last size of a value. Shape inference stops at onnxruntime's own operators, so weights are read too."""
        seen = set()
        while not (width := (self.shapes.get(name) or (None,))[-1]) and name in self.writers and name not in seen:
            seen.add(name)
            node = self.writers[name]
            if node.op_type == "MatMulNBits":
                return next((attribute.i for attribute in node.attribute if attribute.name == "N"), None)
            if len(node.input) > 1 and node.op_type in ("MatMul", "MatMulInteger"):
                name = node.input[1]
            elif node.input and node.op_type in _KEEP_WIDTH:
                name = next((each for each in node.input if each in self.writers), node.input[0])
        return width


def _inferred(model: onnx.ModelProto) -> onnx.GraphProto:
    """The graph with the shapes that onnx can infer. Large weights become inputs, to spare copying them."""
    graph, declared = model.graph, {value.name for value in model.graph.input}
    small, inputs = [], list(graph.input)
    for tensor in graph.initializer:
        if math.prod(tensor.dims) <= _SMALL_WEIGHT and tensor.data_location != onnx.TensorProto.EXTERNAL:
            small.append(tensor)
        elif tensor.name not in declared:
            inputs.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, list(tensor.dims)))
    light = onnx.helper.make_graph(graph.node, "light", inputs, graph.output, small, value_info=graph.value_info)
    bare = onnx.helper.make_model(light, opset_imports=model.opset_import, functions=model.functions)
    try:
        return onnx.shape_inference.infer_shapes(bare, data_prop=True).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        # The engine says what is wrong with such a model when it loads it.
        return graph


def _but(sizes: _Sizes, axis: int) -> _Sizes:
    return tuple(None if place == axis % len(sizes) else size for place, size in enumerate(sizes))


def _share(width: int | None, heads: int) -> int | None:
    return width // heads if width and heads > 0 and width % heads == 0 else None
