"""What a graph is made of."""

import hashlib
from collections import ChainMap, Counter
from collections.abc import Iterator, MutableMapping

import onnx


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph, and every control-flow body in it."""
    yield graph
    for node in graph.node:
        for body in subgraphs(node):
            yield from graphs(body)


def count_operators(graph: onnx.GraphProto) -> dict[str, int]:
    return dict(Counter(node.op_type for each in graphs(graph) for node in each.node))


def fingerprint(graph: onnx.GraphProto) -> str:
    """A hash of the operators, their attributes and their wiring, whatever the names and the order of nodes.

    A weight in an external file counts by its type and shape alone.
    """
    return _hash_graph(graph, {}).hex()


def _hash_graph(graph: onnx.GraphProto, outer: MutableMapping[str, bytes]) -> bytes:
    values: ChainMap[str, bytes] = ChainMap({}, outer)
    values.update({value.name: _hash(b"input", b"%d" % index) for index, value in enumerate(graph.input)})
    values.update({tensor.name: _hash_tensor(tensor) for tensor in graph.initializer})
    parts = [values[tensor.name] for tensor in graph.initializer]
    for node in graph.node:
        attributes = sorted(_hash_attribute(attribute) for attribute in node.attribute)
        bodies = sorted(_hash_graph(body, values) for body in subgraphs(node))
        inputs = [values.get(name, b"") for name in node.input]
        parts.append(_hash(node.domain.encode(), node.op_type.encode(), *attributes, *bodies, *inputs))
        values.update({name: _hash(parts[-1], b"%d" % index) for index, name in enumerate(node.output) if name})
    return _hash(*sorted(parts), *(values.get(value.name, b"") for value in graph.output))


def _hash_attribute(attribute: onnx.AttributeProto) -> bytes:
    if attribute.HasField("t"):
        return _hash(attribute.name.encode(), _hash_tensor(attribute.t))
    holds_graphs = attribute.HasField("g") or attribute.graphs
    return _hash(attribute.name.encode() if holds_graphs else attribute.SerializeToString())


def _hash_tensor(tensor: onnx.TensorProto) -> bytes:
    bare = onnx.TensorProto()
    bare.CopyFrom(tensor)
    bare.ClearField("name")
    bare.ClearField("external_data")
    return _hash(bare.SerializeToString())


def _hash(*parts: bytes) -> bytes:
    return hashlib.blake2b(b"\0".join(parts), digest_size=16).digest()
