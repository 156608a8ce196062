"""The module of the original network that each node came from, also after an engine has fused and renamed it."""

import re
from collections.abc import Iterator

import onnx

from perflab.core.module_paths import module_path
from perflab.graph.census import graphs

_SCOPES = "pkg.torch.onnx.name_scopes"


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


def modules(source: onnx.GraphProto, executed: onnx.GraphProto) -> dict[str, str]:
    """By the executed node's name. The top level is the empty path."""
    known: dict[str, str] = {}
    for node in nodes_of(source):
        known |= dict.fromkeys([*node.output, node.name], _own_module(node))
    known.pop("", None)
    nodes = list(nodes_of(executed))
    found = {node.name: module for node in nodes if (module := _inherited(node, known)) is not None}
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
            return module_path(["", *re.findall(r"'([^']*)'", entry.value)[:-1]][-1])
    return node.name.rpartition("/")[0].strip("/")


def _inherited(node: onnx.NodeProto, known: dict[str, str]) -> str | None:
    """A fused node keeps an output, or has a name that starts with that of a node or a value."""
    cuts = [match.start() for match in re.finditer(r"[/_]", node.name)]
    names = [node.name, *node.output, *(node.name[:cut] for cut in cuts[::-1])]
    return next((known[name] for name in names if name in known), None)
