"""The lossy passes, which are onnxruntime's own tools. They register as a third party's passes would."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perflab.graph.passes.catalogue import PassSpec

if TYPE_CHECKING:
    import onnx


def quantize_int8(model: "onnx.ModelProto") -> Any:
    """Matrix products alone: quantised convolutions are often slower. The reduced range can't saturate."""
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "int8.onnx")
        quantize_dynamic(model, path, ["MatMul"], per_channel=True, reduce_range=True, use_external_data_format=True)
        return onnx.load(path)


def float16(model: "onnx.ModelProto") -> Any:
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    converted = OnnxModel(convert_float_to_float16(model, keep_io_types=True))
    # The casts that it adds are left at the end of the graph.
    converted.topological_sort()
    return converted.model


QUANTIZE_INT8 = PassSpec(
    "quantize_int8", "8-bit weights and activations in matrix products (lossy)", quantize_int8, tolerance=0.25
)
FLOAT16 = PassSpec(
    "float16", "Weights and arithmetic in float16; inputs and outputs stay (lossy)", float16, tolerance=0.05
)
