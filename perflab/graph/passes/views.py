"""Chains of views, and views that do nothing."""

import onnx_ir as ir

from perflab.graph.editing import Editor
from perflab.graph.nodes import VIEWS, attribute, op_of, source_of
from perflab.graph.passes.base import NodePass, become_view, keeps_shape
from perflab.graph.shapes.symbols import Dims, is_positive
from perflab.graph.shapes.views import View, view_between


class FuseReshapes(NodePass):
    """A link that something else reads ends the chain: skipping it would save no node."""

    def rewrite(self, node: ir.Node, editor: Editor) -> int:
        links = 0
        while node.op_type in VIEWS and (earlier := source_of(node).producer()) and self._skip_link(node, editor):
            editor.remove(earlier)
            links += 1
        return links

    def _skip_link(self, node: ir.Node, editor: Editor) -> bool:
        middle = source_of(node)
        earlier = middle.producer()
        if earlier is None or op_of(earlier) not in (*VIEWS, "Identity") or not editor.only_feeds(middle, node):
            return False
        source, facts = source_of(earlier), editor.facts
        attributes = {name: each.value for name, each in node.attributes.items()}
        if op_of(earlier) == "Identity" or _ignores_input_shape(node, editor):
            editor.become(node, node.op_type, [source, *node.inputs[1:]], **attributes)
            return True
        dims, result = facts[source].dims, facts[node.outputs[0]].dims
        view = _retargeted(node, dims, editor) or view_between(dims, result, editor.opset)
        if view is None and dims is not None and dims == result:
            view = View("Reshape", [0] * len(dims))
        return become_view(node, source, view, editor)


def _ignores_input_shape(node: ir.Node, editor: Editor) -> bool:
    """A Reshape looks at its input's shape only where its target has a 0, which a computed target might."""
    if node.op_type != "Reshape":
        return False
    target = editor.facts[node.inputs[1]].numbers
    return bool(attribute(node, "allowzero", 0)) or (target is not None and 0 not in target)


def _retargeted(node: ir.Node, source: Dims | None, editor: Editor) -> View | None:
    """The Reshape with each 0 made to mean, for `source`, what it meant for the middle of the chain."""
    if node.op_type != "Reshape":
        return None
    middle, target = editor.facts[node.inputs[0]].dims, editor.facts[node.inputs[1]].numbers
    if middle is None or target is None:
        return None
    numbers = []
    for axis, entry in enumerate(target):
        copied = middle[axis] if entry == 0 and axis < len(middle) else entry
        if isinstance(copied, int) and (entry or is_positive(copied)):
            numbers.append(copied)
        elif source is not None and source[axis : axis + 1] == (copied,):
            numbers.append(0)
        else:
            return None
    return View("Reshape", numbers)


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
