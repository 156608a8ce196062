"""What passes have in common, and plain functions as passes: the user's own, and other optimisers."""

import abc
import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import onnx
import onnx_ir as ir

from perflab.graph.editing import Editor
from perflab.graph.map_types import to_ir, to_proto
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


class FunctionPass:
    """The function gets an `onnx_ir.Model`, or an `onnx.ModelProto` if its parameter is annotated so.

    It may change that model or return another, and may return its number of rewrites. `rebuilt` then says that the
    other is no copy of it.
    """

    def __init__(self, function: Callable[..., Any], **keywords: object) -> None:
        self._function, self._keywords = function, keywords

    def __call__(self, model: ir.Model) -> ir.passes.PassResult:
        parameter = next(iter(inspect.signature(self._function).parameters.values()))
        wants_proto = "ModelProto" in str(parameter.annotation)
        given = to_proto(ir.external_data.load_to_model(model)) if wants_proto else model
        producer, returned = model.producer_name, self._function(given, **self._keywords)
        if isinstance(returned, ir.passes.PassResult):
            return returned
        counted = isinstance(returned, int)
        result = given if returned is None or counted else returned
        if not isinstance(result, ir.Model | onnx.ModelProto):
            raise TypeError(f"it returned {type(returned).__name__}, and not a model, a count or None")
        self.rebuilt = result is not given and not (producer and result.producer_name == producer)
        made = result if isinstance(result, ir.Model) else to_ir(result)
        return Counted(made, bool(returned), int(returned)) if counted else ir.passes.PassResult(made, True)


def run_onnxslim(model: onnx.ModelProto) -> Any:
    import onnxslim

    return onnxslim.slim(model)


def run_onnxsim(model: onnx.ModelProto) -> Any:
    import onnxsim

    return onnxsim.simplify(model)[0]
