"""`fold_shapes`: arithmetic on shapes becomes constants, where that holds at every size."""

from collections.abc import Hashable

import onnx_ir as ir

from perflab.graph.editing import Editor
from perflab.graph.nodes import attribute, bodies, constant_of, op_of, source_of
from perflab.graph.passes.base import Counted, NodePass, become_view
from perflab.graph.shapes.views import constant_target


class FoldShapes(NodePass):
    """What must still be computed is computed once, and in fewer steps."""

    def call(self, model: ir.Model) -> Counted:
        self._computed: dict[Hashable, ir.Value] = {}
        return super().call(model)

    def rewrite(self, node: ir.Node, editor: Editor) -> bool:
        if len(node.outputs) != 1 or node.op_type == "Constant" or any(bodies(node)):
            return False
        result = node.outputs[0]
        fact = editor.facts[result]
        if fact.items is not None and fact.dtype is not None:
            if fact.numbers is not None:
                if node.op_type == "Identity" and constant_of(node.inputs[0]) is not None:
                    return False
                return editor.bypass(node, editor.constant(node, fact.items, fact.dtype.numpy()))
            key = (id(node.graph), fact.dtype, fact.dims, tuple(fact.items.flat))
            if not result.is_graph_output() and (earlier := self._computed.setdefault(key, result)) is not result:
                return editor.bypass(node, earlier)
            if node.op_type == "Unsqueeze" and fact.dims == (1,):
                return _gather_as_vector(node, editor)
        return node.op_type == "Reshape" and _fix_target(node, editor)


def _fix_target(node: ir.Node, editor: Editor) -> bool:
    source, target = source_of(node), editor.facts[node.inputs[1]].items
    if target is None or constant_of(node.inputs[1]) is not None:
        return False
    view = constant_target(editor.facts[source].dims, list(target.flat), bool(attribute(node, "allowzero", 0)))
    return become_view(node, source, view, editor)


def _gather_as_vector(node: ir.Node, editor: Editor) -> bool:
    """Unsqueeze(Gather(shape, k)) is Gather(shape, [k])."""
    gather = source_of(node).producer()
    if gather is None or op_of(gather) != "Gather":
        return False
    sizes, index = editor.facts[gather.inputs[0]], editor.facts[gather.inputs[1]]
    if sizes.dims is None or len(sizes.dims) != 1 or index.numbers is None:
        return False
    editor.become(node, "Gather", [gather.inputs[0], editor.constant(node, index.numbers)])
    return True
