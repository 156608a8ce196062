"""Plain functions as passes: the user's own, and other optimisers."""

import inspect
from collections.abc import Callable
from typing import Any

import onnx
import onnx_ir as ir

from perflab.graph.map_types import to_ir, to_proto
from perflab.graph.passes.base import Counted


class FunctionPass:
    """The function gets an `onnx_ir.Model`, or an `onnx.ModelProto` if its parameter is annotated so.

    It may change that model or return another, and may return its number of rewrites.
    """

    def __init__(self, function: Callable[..., Any], **keywords: object) -> None:
        self._function, self._keywords = function, keywords

    def __call__(self, model: ir.Model) -> ir.passes.PassResult:
        parameter = next(iter(inspect.signature(self._function).parameters.values()))
        wants_proto = "ModelProto" in str(parameter.annotation)
        given = to_proto(ir.external_data.load_to_model(model)) if wants_proto else model
        returned = self._function(given, **self._keywords)
        if isinstance(returned, ir.passes.PassResult):
            return returned
        counted = isinstance(returned, int)
        result = given if returned is None or counted else returned
        if not isinstance(result, ir.Model | onnx.ModelProto):
            raise TypeError(f"it returned {type(returned).__name__}, and not a model, a count or None")
        made = result if isinstance(result, ir.Model) else to_ir(result)
        return Counted(made, bool(returned), int(returned)) if counted else ir.passes.PassResult(made, True)


def run_onnxslim(model: onnx.ModelProto) -> Any:
    import onnxslim

    return onnxslim.slim(model)


def run_onnxsim(model: onnx.ModelProto) -> Any:
    import onnxsim

    return onnxsim.simplify(model)[0]
