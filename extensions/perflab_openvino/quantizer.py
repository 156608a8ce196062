"""8-bit weights and activations, by NNCF, for OpenVINO's kernels."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from perflab.graph.passes.catalogue import PassConfig
from perflab.graph.quantizers.protocol import Quantizer

if TYPE_CHECKING:
    from onnx import ModelProto


def nncf_ways(
    model: "ModelProto", feeds: Sequence[Mapping[str, Any]], full_range: bool
) -> Iterator[tuple[str, "ModelProto"]]:
    # NNCF's own switch for its telemetry, which is read on import.
    os.environ |= {"NNCF_CI": "1", "OPENVINO_TELEMETRY_OPTOUT": "1", "ORT_DISABLE_TELEMETRY": "1"}
    import nncf

    from perflab.graph.probing import taken_by

    nncf.set_log_level(logging.ERROR)
    operators = {node.op_type for node in model.graph.node}
    attends = {"MatMul", "Softmax"} <= operators or "Attention" in operators
    fix = nncf.OverflowFix.DISABLE if full_range else nncf.OverflowFix.ENABLE
    yield (
        "",
        nncf.quantize(
            model,
            nncf.Dataset([taken_by(model, feed) for feed in feeds]),
            subset_size=len(feeds),
            model_type=nncf.ModelType.TRANSFORMER if attends else None,
            advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=fix),
        ),
    )


def quantize_nncf(model: "ModelProto", config: PassConfig) -> Any:
    from perflab.graph.quantizers.layers import quantize_whole

    return quantize_whole(model, config, QUANTIZE_NNCF)


QUANTIZE_NNCF = Quantizer(
    "quantize_nncf",
    "8-bit weights and activations for OpenVINO, calibrated on your inputs (lossy)",
    quantize_nncf,
    "nncf",
    tolerance=0.25,
    needs="nncf",
    uses=("calibration",),
    precision="int8 by NNCF",
    ways=f"{__name__}:nncf_ways",
    operators=("Conv", "ConvTranspose", "MatMul", "Gemm"),
    engine="openvino",
    likely=1.8,
)
