"""`map_ops`: operators become plainer ones, where that is exact."""

from collections.abc import Callable

import onnx_ir as ir

from perflab.graph.editing import Editor
from perflab.graph.nodes import attribute, operand, source_of
from perflab.graph.passes.base import NodePass, become_view, keeps_shape
from perflab.graph.shapes.views import reshape_between

Condition = Callable[[ir.Node, Editor], bool]


def _one_input(node: ir.Node, editor: Editor) -> bool:
    return len(node.inputs) == 1


def _two_inputs(node: ir.Node, editor: Editor) -> bool:
    return len(node.inputs) == 2 and editor.opset >= 7


def _same_type(node: ir.Node, editor: Editor) -> bool:
    dtype = editor.facts[node.inputs[0]].dtype
    # A Cast to an 8-bit float saturates even from the same type.
    saturates = dtype is not None and dtype.name.startswith("FLOAT8")
    return not saturates and dtype == attribute(node, "to")


def _type_is_known(node: ir.Node, editor: Editor) -> bool:
    return editor.facts[node.inputs[1]].dtype is not None


def _same_shape(node: ir.Node, editor: Editor) -> bool:
    return keeps_shape(node, source_of(node), editor)


def _not_training(node: ir.Node, editor: Editor) -> bool:
    mask_is_read = any(value.uses() or value.is_graph_output() for value in node.outputs[1:])
    training = operand(node, 2)
    return editor.opset >= 7 and not mask_is_read and (training is None or editor.facts[training].numbers == [0])


def _always(node: ir.Node, editor: Editor) -> bool:
    return True


# The operator, what it becomes, and when. A Reshape also needs a constant target that holds at every size.
TABLE: tuple[tuple[str, str, Condition], ...] = (
    ("Flatten", "Reshape", _always),
    ("Squeeze", "Reshape", _always),
    ("Unsqueeze", "Reshape", _always),
    ("Sum", "Add", _two_inputs),
    ("Sum", "Identity", _one_input),
    ("Mean", "Identity", _one_input),
    ("Max", "Identity", _one_input),
    ("Min", "Identity", _one_input),
    ("Concat", "Identity", _one_input),
    ("CastLike", "Cast", _type_is_known),
    ("Cast", "Identity", _same_type),
    ("Expand", "Identity", _same_shape),
    ("Tile", "Identity", _same_shape),
    ("Dropout", "Identity", _not_training),
)


class MapOps(NodePass):
    def rewrite(self, node: ir.Node, editor: Editor) -> bool:
        target = next((to for op, to, applies in TABLE if op == node.op_type and applies(node, editor)), None)
        if target == "Reshape":
            source = source_of(node)
            view = reshape_between(editor.facts[source].dims, editor.facts[node.outputs[0]].dims, editor.opset)
            return become_view(node, source, view, editor)
        if target == "Cast":
            rounding = {name: each.value for name, each in node.attributes.items()}
            editor.become(node, target, node.inputs[:1], to=int(editor.facts[node.inputs[1]].dtype or 0), **rounding)
        elif target:
            editor.become(node, target, node.inputs[: 1 if target == "Identity" else None])
        return target is not None
