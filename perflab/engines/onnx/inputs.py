"""An ONNX model's inputs."""

from pathlib import Path

import onnx

from perflab.core.errors import PerflabError
from perflab.engines.onnx.past import with_past_sizes
from perflab.engines.protocol import InputSpec
from perflab.graph.files import read_model

# Operators that pass indices on unchanged, between an input and the table that it indexes.
_CARRIERS = frozenset({"Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"})


def read_inputs(model: Path) -> list[InputSpec]:
    proto = read_model(model)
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
