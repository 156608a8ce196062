"""The few edits that perflab's own passes are made of."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from perflab.graph.nodes import all_nodes, bodies, op_of, source_of
from perflab.graph.shapes.inference import Inference

_CROWD = 16


class Editor:
    """Every edit leaves each remaining value with the contents that it had, so `facts` stays true."""

    def __init__(self, model: ir.Model) -> None:
        self.nodes = all_nodes(model.graph)
        self.facts = Inference(model)
        self.opset = self.facts.opset
        self._model = model
        self._dropped: set[ir.Value] = set()
        self._crowded: set[ir.Value] = set()
        self._names = {value.name for value in self.facts.values()}
        self._numbers = itertools.count()

    def only_feeds(self, value: ir.Value, node: ir.Node) -> bool:
        """Whether `node` is all that reads `value`, once, and stands in the graph that makes it."""
        producer = value.producer()
        if value in self._crowded or producer is None or producer.graph is not node.graph or value.is_graph_output():
            return False
        # Counting copies the list of readers, so a value with many is asked about only once.
        if (readers := len(value.uses())) > _CROWD:
            self._crowded.add(value)
        return readers == 1

    def constant(self, node: ir.Node, contents: Any, dtype: Any = np.int64) -> ir.Value:
        """A new weight in the graph of `node`."""
        names = (f"perflab_constant_{number}" for number in self._numbers)
        tensor = ir.Tensor(np.array(contents, dtype=dtype), name=next(n for n in names if n not in self._names))
        value = ir.Value(name=tensor.name, type=ir.TensorType(tensor.dtype), shape=tensor.shape, const_value=tensor)
        assert node.graph is not None
        node.graph.register_initializer(value)
        return value

    def become(self, node: ir.Node, op: str, inputs: Sequence[ir.Value | None], **attributes: Any) -> None:
        """Make `node` another operator. It keeps its name and its first output."""
        self._dropped.update(value for value in node.inputs if value is not None)
        node.op_type = op
        node.resize_inputs(len(inputs))
        node.resize_outputs(1)
        for index, value in enumerate(inputs):
            node.replace_input_with(index, value)
        node.attributes.clear()
        node.attributes.update({each.name: each for each in ir.convenience.convert_attributes(attributes)})

    def bypass(self, node: ir.Node, source: ir.Value) -> bool:
        """Let `source` stand for the node's output. False means that nothing could be done."""
        result, graph = node.outputs[0], node.graph
        assert graph is not None
        if result.is_graph_output():
            # An output keeps its name, which can pass only to a value that this graph makes and doesn't show.
            maker = source.producer()
            if maker is None or maker.graph is not graph or source.is_graph_output():
                if op_of(node) == "Identity" and source_of(node) is source:
                    return False
                self.become(node, "Identity", [source])
                return True
            source.name, source.type, source.shape = result.name, result.type, result.shape
        result.replace_all_uses_with(source, replace_graph_outputs=True)
        self.remove(node)
        return True

    def sweep(self) -> None:
        """Remove what the edits left unread. Other dead code is not these passes' to take."""
        for node in reversed(self.nodes):
            orphaned = node.graph is not None and op_of(node) and not self._dropped.isdisjoint(node.outputs)
            if orphaned and not any(map(_is_read, node.outputs)) and not any(bodies(node)):
                self.remove(node)
        for value in self._dropped:
            if value.is_initializer() and not value.is_graph_input() and not _is_read(value):
                assert value.graph is not None
                assert value.name is not None
                del value.graph.initializers[value.name]

    def remove(self, node: ir.Node) -> None:
        self._dropped.update(value for value in node.inputs if value is not None)
        assert node.graph is not None
        node.graph.remove(node, safe=True)


def _is_read(value: ir.Value) -> bool:
    return value.is_graph_output() or bool(value.uses())
