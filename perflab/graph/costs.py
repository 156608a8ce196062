"""The arithmetic that ONNX's heavy operators do, from their shapes. A multiply and an add count as two."""

import math
from collections.abc import Callable, Sequence

Shape = Sequence[int]
# By position. None stands for an input that is absent, or whose shape is unknown.
Inputs = Sequence[Shape | None]


def flops(op: str, inputs: Inputs, outputs: Sequence[Shape]) -> float:
    """NaN for a light operator, and where a shape that is needed is unknown. Bias and activation are not counted."""
    try:
        return 2.0 * _MULTIPLIES[op](inputs, outputs[0])
    except (KeyError, IndexError, TypeError, ZeroDivisionError):
        return math.nan


def _known(shape: Shape | None) -> Shape:
    if shape is None:
        raise TypeError("unknown shape")
    return shape


def _matmul(inputs: Inputs, output: Shape) -> int:
    return math.prod(output) * _known(inputs[0])[-1]


def _transposable(inputs: Inputs, output: Shape) -> int:
    """However the first operand is transposed, it holds one run of the shared length for each row of the result."""
    first = _known(inputs[0])
    if len(first) < 2 or len(output) < len(first):
        return _matmul(inputs, output)
    if sorted([*output[:-1], shared := math.prod(first) // math.prod(output[:-1])]) == sorted(first):
        return math.prod(output) * shared
    # It is broadcast over the batch.
    return math.prod(output) * (first[-2] * first[-1] // output[-2])


def _convolution(weights: int) -> Callable[[Inputs, Shape], int]:
    return lambda inputs, output: math.prod(output) * math.prod(_known(inputs[weights])[1:])


def _transposed_convolution(inputs: Inputs, output: Shape) -> int:
    return math.prod(_known(inputs[0])) * math.prod(_known(inputs[1])[1:])


def _recurrent(inputs: Inputs, output: Shape) -> int:
    return math.prod(_known(inputs[0])[:2]) * (math.prod(_known(inputs[1])) + math.prod(_known(inputs[2])))


def _attention(inputs: Inputs, output: Shape) -> int:
    """Scores and their product with the values, with no cache. onnxruntime's own form projects its input first."""
    query, second = _known(inputs[0]), _known(inputs[1])
    if len(second) == 2:
        return math.prod(query) * second[1] + math.prod(query[:2]) * query[1] * (second[1] + output[-1]) // 2
    return (math.prod(query) + math.prod(output)) * second[-2]


_MULTIPLIES: dict[str, Callable[[Inputs, Shape], int]] = {
    **dict.fromkeys(("MatMul", "MatMulInteger", "QLinearMatMul", "MatMulNBits"), _matmul),
    **dict.fromkeys(("DynamicQuantizeMatMul", "MatMulIntegerToFloat"), _matmul),
    **dict.fromkeys(("Gemm", "FusedGemm", "QGemm", "FusedMatMul"), _transposable),
    **dict.fromkeys(("Conv", "FusedConv", "NhwcFusedConv", "ConvInteger"), _convolution(1)),
    **dict.fromkeys(("LSTM", "GRU", "RNN", "DynamicQuantizeLSTM"), _recurrent),
    **dict.fromkeys(("Attention", "QAttention", "MultiHeadAttention"), _attention),
    "QLinearConv": _convolution(3),
    "ConvTranspose": _transposed_convolution,
}
