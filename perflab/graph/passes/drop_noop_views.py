"""`drop_noop_views`: identities, reshapes to the same shape, and transposes that move no data."""

import onnx_ir as ir

from perflab.graph.editing import Editor
from perflab.graph.nodes import VIEWS, attribute, op_of, source_of
from perflab.graph.passes.base import NodePass, become_view, keeps_shape
from perflab.graph.shapes.views import view_between


class DropNoopViews(NodePass):
    def rewrite(self, node: ir.Node, editor: Editor) -> bool:
        if node.op_type == "Transpose":
            return _simplify_transpose(node, editor)
        if node.op_type == "Identity" or (node.op_type in VIEWS and keeps_shape(node, source_of(node), editor)):
            return editor.bypass(node, source_of(node))
        return False


def _simplify_transpose(node: ir.Node, editor: Editor) -> bool:
    source, order = source_of(node), _order(node, editor)
    if order is None:
        return False
    earlier, joined = source.producer(), False
    if earlier is not None and op_of(earlier) == "Transpose" and (first := _order(earlier, editor)):
        both = [first[axis] for axis in order]
        if both == sorted(both) or editor.only_feeds(source, node):
            source, order, joined = source_of(earlier), both, True
    dims = editor.facts[source].dims
    moving = [axis for axis in order if dims is None or dims[axis] != 1]
    if moving == sorted(moving):
        if order == sorted(order) or keeps_shape(node, source, editor):
            return editor.bypass(node, source)
        # The data stays as it is, though the axes of size 1 end up elsewhere.
        if become_view(node, source, view_between(dims, editor.facts[node.outputs[0]].dims, editor.opset), editor):
            return True
    if joined:
        editor.become(node, "Transpose", [source], perm=order)
    return joined


def _order(node: ir.Node, editor: Editor) -> list[int] | None:
    dims, given = editor.facts[node.inputs[0]].dims, attribute(node, "perm")
    if given is None:
        return None if dims is None else list(reversed(range(len(dims))))
    return list(given) if sorted(given) == list(range(len(given if dims is None else dims))) else None
