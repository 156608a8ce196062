"""What a graph is made of, and the module of the original network that each node came from."""

import hashlib
import re
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Mapping, MutableMapping

import onnx

from perflab.core.paths import module_path

_SCOPES = "pkg.torch.onnx.name_scopes"
_NO_MODULE = "_empty_nn_module_stack_from_metadata_hook"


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


def nodes_of(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    return (node for each in graphs(graph) for node in each.node)


def name_nodes(graph: onnx.GraphProto) -> bool:
    """Give each node a name of its own, and say whether any needed one."""
    given = {node.name for node in nodes_of(graph)}
    seen, changed = {""}, False
    for index, node in enumerate(nodes_of(graph)):
        if node.name in seen:
            node.name, changed = f"{node.name or node.op_type}_{index}", True
            while node.name in given:
                node.name += "_"
            given.add(node.name)
        seen.add(node.name)
    return changed


def modules_by_name(source: onnx.GraphProto) -> dict[str, str]:
    """For the name of each node and of each value that one makes. The top level is the empty path."""
    known: dict[str, str] = {}
    for node in nodes_of(source):
        known |= dict.fromkeys(filter(None, [*node.output, node.name]), _own_module(node))
    return known


def modules(source: onnx.GraphProto, executed: onnx.GraphProto) -> dict[str, str]:
    """By the executed node's name."""
    known, nodes = modules_by_name(source), list(nodes_of(executed))
    guesses = {node.name: inherited_module(node.name, known, node.output) for node in nodes}
    found = {name: module for name, module in guesses.items() if module is not None}
    # What an engine puts in, such as a change of layout, goes with a node that it feeds, or else one that feeds it.
    for reads, writes, order in (("input", "output", nodes[::-1]), ("output", "input", nodes)):
        beside: dict[str, str] = {}
        for node in order:
            if node.name not in found and (near := [beside[each] for each in getattr(node, writes) if each in beside]):
                found[node.name] = near[0]
            if node.name in found:
                beside |= dict.fromkeys(filter(None, getattr(node, reads)), found[node.name])
    return found


def _own_module(node: onnx.NodeProto) -> str:
    for entry in node.metadata_props:
        if entry.key == _SCOPES:
            # Each enclosing module's full name, and last the node's own.
            return module_path(["", *re.findall(r"'([^']*)'", entry.value)[:-1]][-1].removeprefix(_NO_MODULE))
    return node.name.rpartition("/")[0].strip("/")


def inherited_module(name: str, known: Mapping[str, str], outputs: Iterable[str] = ()) -> str | None:
    """A fused node is named after its main part, or keeps an output, or starts with a value's name."""
    name = name.removeprefix("fused ")
    nodes, values = ([name[: cut.start()] for cut in re.finditer(mark, name)][::-1] for mark in "/_")
    return next((known[each] for each in (name, *nodes, *outputs, *values) if each in known), None)
