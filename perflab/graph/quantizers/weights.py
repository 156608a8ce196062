"""Weights alone in 8 or 4 bits, with a scale for each block of them, by onnxruntime's own tool."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from perflab.graph.passes.catalogue import PassConfig
from perflab.graph.quantizers.protocol import Quantizer

if TYPE_CHECKING:
    from onnx import ModelProto

_BLOCK = 32
# The kernel rounds each block of activations to 8 bits too, without which it is slower than float.
_IN_INTEGERS = 4


def _in_blocks(model: "ModelProto", bits: int) -> "ModelProto":
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(
        model, bits=bits, block_size=_BLOCK, is_symmetric=bits > 4, accuracy_level=_IN_INTEGERS
    )
    quantizer.model.replace_gemm_with_matmul()
    quantizer.process()
    quantizer.model.topological_sort()
    quantized: ModelProto = quantizer.model.model
    return quantized


def ways_of_8(model: "ModelProto", feeds: object, full_range: bool) -> Iterator[tuple[str, "ModelProto"]]:
    yield "", _in_blocks(model, 8)


def ways_of_4(model: "ModelProto", feeds: object, full_range: bool) -> Iterator[tuple[str, "ModelProto"]]:
    yield "", _in_blocks(model, 4)


def quantize_int8_weights(model: "ModelProto") -> Any:
    from perflab.graph.quantizers.layers import quantize_whole

    return quantize_whole(model, PassConfig(), QUANTIZE_INT8_WEIGHTS)


def quantize_int4(model: "ModelProto") -> Any:
    from perflab.graph.quantizers.layers import quantize_whole

    return quantize_whole(model, PassConfig(), QUANTIZE_INT4)


QUANTIZE_INT8_WEIGHTS = Quantizer(
    "quantize_int8_weights",
    "8-bit weights in matrix products, in blocks (lossy)",
    quantize_int8_weights,
    tolerance=0.05,
    precision="int8 weights",
    ways=f"{__name__}:ways_of_8",
    operators=("MatMul", "Gemm"),
    likely=1.3,
    saturates=False,
)
QUANTIZE_INT4 = Quantizer(
    "quantize_int4",
    "4-bit weights in matrix products, in blocks (lossy)",
    quantize_int4,
    tolerance=0.5,
    precision="int4 weights",
    ways=f"{__name__}:ways_of_4",
    operators=("MatMul", "Gemm"),
    likely=1.4,
    saturates=False,
)
