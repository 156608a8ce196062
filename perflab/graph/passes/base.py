"""What perflab's own passes have in common."""

import abc
import dataclasses

import onnx_ir as ir

from perflab.graph.editing import Editor
from perflab.graph.nodes import op_of
from perflab.graph.shapes.views import View

# Before this, a Reshape's target was an attribute. No engine runs such models any more.
_OLDEST_OPSET = 5


@dataclasses.dataclass
class Counted(ir.passes.PassResult):
    """The result of a pass that knows how many rewrites it made."""

    rewrites: int


class NodePass(ir.passes.InPlacePass):
    """Visits each node once, in order, inside control-flow bodies too."""

    def call(self, model: ir.Model) -> Counted:
        editor = Editor(model)
        nodes = editor.nodes if editor.opset >= _OLDEST_OPSET else []
        count = sum(self.rewrite(node, editor) for node in nodes if op_of(node))
        editor.sweep()
        return Counted(model, bool(count), count)

    @abc.abstractmethod
    def rewrite(self, node: ir.Node, editor: Editor) -> int:
        """Rewrite the node if it suits, and return the number of rewrites."""


def keeps_shape(node: ir.Node, source: ir.Value, editor: Editor) -> bool:
    dims = editor.facts[source].dims
    return dims is not None and dims == editor.facts[node.outputs[0]].dims


def become_view(node: ir.Node, source: ir.Value, view: View | None, editor: Editor) -> bool:
    """Make `node` this view of `source`, if there is a view."""
    if view is None:
        return False
    if view.op != "Reshape" and editor.opset < 13:
        editor.become(node, view.op, [source], axes=view.numbers)
    else:
        attributes = {"allowzero": 1} if view.allowzero else {}
        editor.become(node, view.op, [source, editor.constant(node, view.numbers)], **attributes)
    return True
