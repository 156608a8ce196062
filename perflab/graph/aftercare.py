"""Mending what the libraries' passes leave behind."""

import contextlib
from collections.abc import Iterator

import onnx_ir as ir

from perflab.graph.nodes import all_nodes, bodies


@contextlib.contextmanager
def cleaning_up(nodes: list[ir.Node]) -> Iterator[None]:
    """Wraps a pass on the model that holds `nodes`."""
    omitted = [value for node in nodes for value in node.outputs if not value.name]
    yield
    # Making names unique also names the outputs that were left out, which would ask the operator for them.
    for value in omitted:
        if value.name and not value.uses() and not value.is_graph_output():
            value.name = ""
    # A removed node's bodies would still count as readers of the values around them.
    discarded = (body for node in nodes if node.graph is None for body in bodies(node))
    for inner in (inner for body in discarded for inner in all_nodes(body)):
        for index in range(len(inner.inputs)):
            inner.replace_input_with(index, None)
