"""Half precision, by onnxruntime's own tool."""

from typing import TYPE_CHECKING, Any

from perflab.graph.passes.catalogue import PassSpec

if TYPE_CHECKING:
    import onnx


def float16(model: "onnx.ModelProto") -> Any:
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    converted = OnnxModel(convert_float_to_float16(model, keep_io_types=True))
    # The casts that it adds are left at the end of the graph.
    converted.topological_sort()
    return converted.model


FLOAT16 = PassSpec(
    "float16", "Weights and arithmetic in float16; inputs and outputs stay (lossy)", float16, tolerance=0.05
)
