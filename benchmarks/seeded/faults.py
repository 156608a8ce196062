"""Ways to break a model. Each changes it in one place, drawn at random, and says what it did."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper

T = TypeVar("T")
_OPERATORS = {
    "Add": "Sub",
    "Sub": "Add",
    "Mul": "Add",
    "Div": "Mul",
    "Erf": "Tanh",
    "Tanh": "Softsign",
    "Sigmoid": "HardSigmoid",
    "Relu": "Softplus",
    "Gelu": "Relu",
    "LeakyRelu": "Relu",
    "Softmax": "Sigmoid",
    "Sqrt": "Abs",
    "Exp": "Softplus",
}
_ATTRIBUTES: dict[tuple[str, str], Callable[[Any], Any]] = {
    ("Softmax", "axis"): lambda axis: -2,
    ("LayerNormalization", "epsilon"): lambda epsilon: 0.1,
    ("LeakyRelu", "alpha"): lambda alpha: 2 * alpha,
    ("Gemm", "alpha"): lambda alpha: 1.25 * alpha,
    ("ReduceMean", "axes"): lambda axes: [-2],
    ("Conv", "pads"): lambda pads: [
        pads[0] + pads[len(pads) // 2],
        *pads[1 : len(pads) // 2],
        0,
        *pads[len(pads) // 2 + 1 :],
    ],
    ("Transpose", "perm"): lambda perm: [*perm[:-2], perm[-1], perm[-2]],
}


def _pick(rng: np.random.Generator, options: Sequence[T]) -> T:
    if not options:
        raise LookupError("The model has no place for this fault.")
    return options[rng.integers(len(options))]


def weight(model: onnx.ModelProto, rng: np.random.Generator) -> str:
    kinds = (onnx.TensorProto.FLOAT, onnx.TensorProto.INT8, onnx.TensorProto.UINT8)
    tensor = _pick(
        rng, [each for each in model.graph.initializer if each.data_type in kinds and np.prod(each.dims) > 16]
    )
    array = numpy_helper.to_array(tensor).copy()
    rows = array.reshape(max(array.shape[0], 2) if array.shape[0] > 1 else array.size, -1)
    first, second = rng.choice(len(rows), 2, replace=False)
    how = _pick(rng, ["negated", "scaled by 0.9", "a row zeroed", "two rows swapped", "rolled by a row"])
    if how == "a row zeroed":
        rows[first] = 0
    elif how == "two rows swapped":
        rows[[first, second]] = rows[[second, first]]
    else:
        rows[:] = -rows if how == "negated" else rows * 0.9 if "scaled" in how else np.roll(rows, 1, axis=0)
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    return f"{tensor.name}: {how}"


def attribute(model: onnx.ModelProto, rng: np.random.Generator) -> str:
    places = [(node, each) for node in model.graph.node for each in node.attribute]
    op, name = _pick(rng, sorted({(node.op_type, each.name) for node, each in places} & _ATTRIBUTES.keys()))
    node, found = _pick(rng, [(node, each) for node, each in places if (node.op_type, each.name) == (op, name)])
    value = _ATTRIBUTES[op, name](helper.get_attribute_value(found))
    found.CopyFrom(helper.make_attribute(name, value))
    return f"{node.name}: {name} = {value}"


def operator(model: onnx.ModelProto, rng: np.random.Generator) -> str:
    op = _pick(rng, sorted({node.op_type for node in model.graph.node} & _OPERATORS.keys()))
    node = _pick(rng, [node for node in model.graph.node if node.op_type == op])
    node.op_type = _OPERATORS[op]
    del node.attribute[:]
    return f"{node.name}: {node.op_type} for {op}"


def dropped_input(model: onnx.ModelProto, rng: np.random.Generator) -> str:
    """Of the model, where it has one that it can do without, or else a bias, a residual or a factor."""
    spare = [each.name for each in model.graph.input[1:]]
    if spare and rng.random() < 0.3:
        return _ignore(model, _pick(rng, spare))
    biased = ("Conv", "Gemm", "LayerNormalization")
    nodes = [
        each
        for each in model.graph.node
        if each.op_type in ("Add", "Mul") or (each.op_type in biased and each.input[2:])
    ]
    node = _pick(rng, nodes)
    place = 2 if node.op_type in biased else int(rng.integers(2))
    node.op_type = node.op_type if place == 2 else "Identity"
    return f"{node.name}: without {node.input.pop(place)}"


def _ignore(model: onnx.ModelProto, name: str) -> str:
    """The usual value stands in for the input: no padding, one segment, the usual pace."""
    graph, usual = model.graph, f"{name}_usual"
    for node in graph.node:
        node.input[:] = [usual if each == name else each for each in node.input]
    if name == "scales":
        nodes = [helper.make_node("Constant", [], [usual], value_floats=[0.0, 1.0, 0.0])]
    elif name == "input_lengths":
        nodes = [helper.make_node("Shape", [graph.input[0].name], [usual], start=1)]
    else:
        fill = numpy_helper.from_array(np.array([int("mask" in name)]))
        shape = helper.make_node("Shape", [name], [f"{name}_shape"])
        nodes = [shape, helper.make_node("ConstantOfShape", shape.output, [usual], value=fill)]
    for node in reversed(nodes):
        graph.node.insert(0, node)
    return f"{name} ignored"


KINDS = (weight, attribute, operator, dropped_input)
