"""8-bit weights and activations, by onnxruntime's own tools: with ranges found at each call, or calibrated."""

import copy
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perflab.graph.passes.catalogue import PassConfig
from perflab.graph.quantizers.protocol import Quantizer

if TYPE_CHECKING:
    from onnx import ModelProto

Feeds = Sequence[Mapping[str, Any]]


def full_range_is_safe() -> bool:
    """Without VNNI, x86 adds two products in 16 bits, which saturates unless the weights keep to 7."""
    import numpy as np
    from onnx import TensorProto, helper, numpy_helper

    from perflab.graph.probing import open_session

    size = 64
    ports = [
        helper.make_tensor_value_info(*each, [size, size])
        for each in (("a", TensorProto.UINT8), ("c", TensorProto.INT32))
    ]
    weights = numpy_helper.from_array(np.full((size, size), 127, np.int8), "b")
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["a", "b"], ["c"])], "probe", ports[:1], ports[1:], [weights]
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    (sums,) = open_session(model, Path()).run(None, {"a": np.full((size, size), 255, np.uint8)})
    return bool((sums == size * 255 * 127).all())


def quantize_int8(model: "ModelProto", config: PassConfig) -> Any:
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "int8.onnx")
        quantize_dynamic(model, path, use_external_data_format=True, **config.parameters)
        return onnx.load(path)


def dynamic_ways(model: "ModelProto", feeds: Feeds, full_range: bool) -> Iterator[tuple[str, "ModelProto"]]:
    own = {"op_types_to_quantize": ["MatMul", "LSTM"], "reduce_range": not full_range}
    yield "", quantize_int8(model, PassConfig({**QUANTIZE_INT8.config.parameters, **own}))


def quantize_int8_static(model: "ModelProto", config: PassConfig) -> Any:
    from perflab.graph.quantizers.layers import quantize_whole

    return quantize_whole(model, config, QUANTIZE_INT8_STATIC)


def static_ways(model: "ModelProto", feeds: Feeds, full_range: bool) -> Iterator[tuple[str, "ModelProto"]]:
    import numpy as np
    from onnxruntime.quantization import CalibrationMethod, QDQQuantizer, QuantType
    from onnxruntime.quantization.calibrate import TensorData, TensorsData
    from onnxruntime.quantization.quant_utils import save_and_reload_model_with_shape_infer

    from perflab.graph.quantizers.calibration import RULES, observe
    from perflab.graph.quantizers.layers import find_layers

    layers = [each for each in find_layers(model.graph) if each.op in QUANTIZE_INT8_STATIC.operators]
    chosen, constants = (
        {name for each in layers for name in each.nodes},
        {each.name for each in model.graph.initializer},
    )
    nodes = [node for node in model.graph.node if node.name in chosen]
    names = dict.fromkeys(
        name for node in nodes for name in (*node.input, node.output[0]) if name and name not in constants
    )
    histograms, typed = observe(model, list(names), feeds), save_and_reload_model_with_shape_infer(model)
    for rule, range_of in RULES.items():
        ends = {name: [np.array(end, np.float32) for end in range_of(each)] for name, each in histograms.items()}
        quantizer = QDQQuantizer(
            copy.deepcopy(typed),
            per_channel=True,
            reduce_range=not full_range,
            weight_qType=QuantType.QInt8,
            activation_qType=QuantType.QUInt8,
            tensors_range=TensorsData(
                CalibrationMethod.MinMax,
                {name: TensorData(lowest=low, highest=high) for name, (low, high) in ends.items()},
            ),
            nodes_to_quantize=[node.name for node in nodes],
            nodes_to_exclude=[],
            op_types_to_quantize=sorted({node.op_type for node in nodes}),
            # What follows a matrix product is mostly in float, and its kernel can give that at no loss.
            extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul", "Gemm"]},
        )
        yield rule, quantizer.quantize_model()


QUANTIZE_INT8 = Quantizer(
    "quantize_int8",
    "8-bit weights and activations in matrix products (lossy)",
    quantize_int8,
    tolerance=0.25,
    # Matrix products alone: dynamically quantised convolutions are often slower. The reduced range can't saturate.
    config=PassConfig({"op_types_to_quantize": ["MatMul"], "per_channel": True, "reduce_range": True}),
    precision="int8 dynamic",
    ways=f"{__name__}:dynamic_ways",
    operators=("MatMul", "Gemm", "LSTM"),
    likely=2.2,
)
QUANTIZE_INT8_STATIC = Quantizer(
    "quantize_int8_static",
    "8-bit convolutions and matrix products, calibrated on your inputs (lossy)",
    quantize_int8_static,
    tolerance=0.25,
    uses=("calibration",),
    precision="int8 static",
    ways=f"{__name__}:static_ways",
    operators=("Conv", "MatMul", "Gemm"),
    likely=2.0,
)
