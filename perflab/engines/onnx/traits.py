"""What an ONNX model computes in, and what its branches test."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from onnx import TensorProto

from perflab.accuracy.rounding import coarsest
from perflab.engines.protocol import Traits
from perflab.graph.files import read_outline

_INTEGER_ARITHMETIC = re.compile(r"uantize|QLinear|Integer|NBits|Bnb4|^Q(Attention|Gemm|MoE|Embed|Ordered)")
_HALVES: dict[int, str] = {TensorProto.FLOAT16: "float16", TensorProto.BFLOAT16: "bfloat16"}
_COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
_CARRIERS = ("Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze", "Gather", "Not", "And", "Or", "Xor")
# Exporters write branches of these alone for a squeeze that depends on a size. They compute nothing to check.
_VIEWS = frozenset({"Constant", "Identity", "Reshape", "Squeeze", "Unsqueeze"})


def read_traits(path: Path) -> Traits:
    model = read_outline(path)[0]
    return Traits(coarsest(*precisions_in(model)), _choices(model), any(branches_of(model)))


def bodies_of(model: onnx.ModelProto) -> Iterator[Any]:
    """The main graph, the functions, and every graph inside them."""
    bodies: list[Any] = [model.graph, *model.functions]
    for body in bodies:
        yield body
        bodies += [each.g for node in body.node for each in node.attribute if each.HasField("g")]


def constants_of(body: Any) -> dict[str, onnx.TensorProto]:
    nodes = (node for node in body.node if node.op_type == "Constant" and node.output)
    written = {node.output[0]: each.t for node in nodes for each in node.attribute if each.HasField("t")}
    return {tensor.name: tensor for tensor in getattr(body, "initializer", ())} | written


def branches_of(model: onnx.ModelProto) -> Iterator[tuple[str, onnx.GraphProto]]:
    """Each branch that is worth checking, with a description."""
    for node in (node for body in bodies_of(model) for node in body.node if node.op_type == "If"):
        graphs = {each.name.removesuffix("_branch"): each.g for each in node.attribute if each.HasField("g")}
        if any(inner.op_type not in _VIEWS for graph in graphs.values() for inner in graph.node):
            which = repr(node.name) if node.name else f"on {''.join(node.input[:1])!r}"
            yield from ((f"the {side} branch of the If {which}", graph) for side, graph in graphs.items())


def precisions_in(model: onnx.ModelProto) -> set[str]:
    """Weights that are only stored in 16 bits, and cast before use, lose nothing as the model runs."""
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.input}
    found = set()
    for body in bodies_of(model):
        types |= {name: tensor.data_type for name, tensor in constants_of(body).items()}
        for node in body.node:
            if _INTEGER_ARITHMETIC.search(str(node.op_type)):
                found.add("int8")
            used = [each.i for each in node.attribute if each.name == "to"] or map(types.get, node.input)
            found.update(_HALVES.get(kind or 0, "") for kind in used)
    return found - {""}


def _choices(model: onnx.ModelProto) -> dict[str, tuple[float, ...]]:
    bodies = list(bodies_of(model))
    makers = {name: node for body in bodies for node in body.node for name in node.output}
    constants = {name: tensor for body in bodies for name, tensor in constants_of(body).items()}
    inputs = {value.name for value in model.graph.input} - constants.keys()
    choices: dict[str, dict[float, None]] = defaultdict(dict)
    # Each is a value, and the numbers that would make the test on it go either way.
    open_ends = [(name, (0.0, 1.0)) for node in makers.values() if node.op_type == "If" for name in node.input]
    seen = set()
    while open_ends:
        if (end := open_ends.pop()) in seen:
            continue
        seen.add(end)
        name, values = end
        if name in inputs:
            choices[name] |= dict.fromkeys(values)
        elif (node := makers.get(name)) and node.op_type in _CARRIERS:
            open_ends += [(each, values) for each in node.input[: 2 if node.op_type in ("And", "Or", "Xor") else 1]]
        elif node and node.op_type in _COMPARISONS:
            for bound in (number for each in node.input if (number := _number(each, makers, constants)) is not None):
                around = (bound, bound + 1) + (bound - 1,) * (node.op_type != "Equal")
                open_ends += [(each, around) for each in node.input]
    return {name: tuple(values) for name, values in choices.items()}


def _number(name: str, makers: dict[str, onnx.NodeProto], constants: dict[str, onnx.TensorProto]) -> float | None:
    if (node := makers.get(name)) and node.op_type == "Constant" and name not in constants:
        return next((each.f or each.i for each in node.attribute if each.name in ("value_int", "value_float")), None)
    tensor = constants.get(node.input[0] if node and node.op_type in ("Cast", "CastLike") else name)
    if tensor is None or tensor.data_location == tensor.EXTERNAL or tensor.data_type == tensor.STRING:
        return None
    return float(onnx.numpy_helper.to_array(tensor).item()) if set(tensor.dims) <= {1} else None
