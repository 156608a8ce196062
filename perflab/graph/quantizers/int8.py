"""Dynamic 8-bit quantisation, by onnxruntime's own tool."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perflab.graph.passes.catalogue import PassConfig, PassSpec

if TYPE_CHECKING:
    import onnx


def quantize_int8(model: "onnx.ModelProto", config: PassConfig) -> Any:
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "int8.onnx")
        quantize_dynamic(model, path, use_external_data_format=True, **config.parameters)
        return onnx.load(path)


QUANTIZE_INT8 = PassSpec(
    "quantize_int8",
    "8-bit weights and activations in matrix products (lossy)",
    quantize_int8,
    tolerance=0.25,
    # Matrix products alone: quantised convolutions are often slower. The reduced range can't saturate.
    config=PassConfig({"op_types_to_quantize": ["MatMul"], "per_channel": True, "reduce_range": True}),
)
