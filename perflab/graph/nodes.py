"""Reading onnx-ir's nodes and values."""

from collections.abc import Iterator
from typing import Any

import onnx_ir as ir

VIEWS = frozenset({"Reshape", "Squeeze", "Unsqueeze", "Flatten"})
RANDOM = frozenset(
    {"RandomUniform", "RandomNormal", "RandomUniformLike", "RandomNormalLike", "Multinomial", "Bernoulli"}
)


def op_of(node: ir.Node | None) -> str:
    """The operator's name if it is one of ONNX's own. Others get none, so that no rule matches them."""
    return node.op_type if node is not None and node.domain in ("", "ai.onnx") else ""


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    found = node.attributes.get(name)
    return default if found is None else found.value


def operand(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None


def source_of(node: ir.Node) -> ir.Value:
    source = node.inputs[0]
    assert source is not None
    return source


def constant_of(value: ir.Value | None) -> ir.TensorProtocol | None:
    """The tensor that a value always holds. A weight that is also an input is only a default, so it has none."""
    if value is None or value.is_graph_input():
        return None
    return ir.convenience.get_const_tensor(value)


def bodies(node: ir.Node) -> Iterator[ir.Graph]:
    for each in node.attributes.values():
        if each.type == ir.AttributeType.GRAPH:
            yield each.value
        elif each.type == ir.AttributeType.GRAPHS:
            yield from each.value


def all_nodes(graph: ir.Graph) -> list[ir.Node]:
    """Every node in order, each followed by those of its bodies. The graph may be edited while this is read."""
    found = []
    for node in graph:
        found.append(node)
        for body in bodies(node):
            found += all_nodes(body)
    return found
