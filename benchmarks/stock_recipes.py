"""The ways to quantise that `quantize` is held against. Each writes a model, and gives code that runs it."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.real_data import Feeds

os.environ |= {"NNCF_CI": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}
_CALIBRATING = 64
_ON_ONNXRUNTIME = """
import onnxruntime
session = onnxruntime.InferenceSession({file!r})
run = lambda inputs: session.run(None, inputs)
"""
_ON_OPENVINO = """
import openvino
request = openvino.Core().compile_model({file!r}, "CPU", {options!r}).create_infer_request()
run = lambda inputs: request.infer(inputs).to_tuple()
"""


class Job(NamedTuple):
    """`error` is of one sample's outputs. Its mean must stay under `limit` or, if `nearly_all`, 99% of its values."""

    name: str
    file: Path
    given: Feeds
    unseen: Feeds
    error: Callable[[Any, Any], float]
    limit: float
    nearly_all: bool = False
    attends: bool = True

    def figure(self, errors: list[float]) -> float:
        return float(np.percentile(errors, 99) if self.nearly_all else np.mean(errors))


def on_onnxruntime(file: Path) -> str:
    return _ON_ONNXRUNTIME.format(file=str(file))


def run_of(code: str) -> Callable[[Any], Any]:
    exec(code, names := {})
    return names["run"]


def _dynamic(job: Job, target: Path, **options: object) -> str:
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(_prepared(job, target), target, **options)
    return on_onnxruntime(target)


def _static(job: Job, target: Path, method: str = "MinMax", **options: object) -> str:
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        feeds = iter(job.given[: _CALIBRATING // (1 if method == "MinMax" else 4)])

        def get_next(self) -> Any:
            return next(self.feeds, None)

    options |= {"per_channel": True, "activation_type": quantization.QuantType.QUInt8}
    rule = quantization.CalibrationMethod[method]
    quantization.quantize_static(_prepared(job, target), target, Reader(), calibrate_method=rule, **options)
    return on_onnxruntime(target)


def _prepared(job: Job, target: Path) -> Path:
    """As onnxruntime's guide asks, and with an opset that has scales by channel."""
    import onnx
    from onnxruntime.quantization import quant_pre_process

    model = onnx.load(job.file)
    model = onnx.version_converter.convert_version(model, 13) if model.opset_import[0].version < 13 else model
    del model.graph.value_info[:]
    onnx.save(model, source := target.with_suffix(".source.onnx"))
    quant_pre_process(source, target, skip_symbolic_shape=True)
    return target


def _weights(job: Job, target: Path, bits: int) -> str:
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(job.file), bits=bits, accuracy_level=4)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))
    return on_onnxruntime(target)


def _nncf(job: Job, target: Path, controlled: bool = False) -> str:
    import nncf
    import openvino

    model, options = openvino.Core().read_model(job.file), {}
    options["model_type"] = nncf.ModelType.TRANSFORMER if job.attends else None
    if not controlled:
        quantized = nncf.quantize(model, nncf.Dataset(job.given[:_CALIBRATING]), **options)
    else:
        float_run = run_of(on_onnxruntime(job.file))
        checked = nncf.Dataset([(feed, float_run(feed)[0]) for feed in job.given[_CALIBRATING:]], lambda pair: pair[0])

        def accuracy(compiled: Any, pairs: Any) -> float:
            return 1 - job.figure([job.error(expected, compiled(feed)[0]) for feed, expected in pairs])

        quantized = nncf.quantize_with_accuracy_control(
            model, nncf.Dataset(job.given[:_CALIBRATING]), checked, accuracy, max_drop=job.limit, **options
        )
    openvino.save_model(quantized, target.with_suffix(".xml"), compress_to_fp16=False)
    return _ON_OPENVINO.format(file=str(target.with_suffix(".xml")), options={})


def _openvino(job: Job, target: Path, precision: str) -> str:
    return _ON_OPENVINO.format(file=str(job.file), options={"INFERENCE_PRECISION_HINT": precision})


CONTROLLED = "NNCF with accuracy control"
RECIPES: dict[str, tuple[Callable[..., str], dict[str, Any]]] = {
    "quantize_dynamic": (_dynamic, {}),
    "quantize_dynamic on MatMul": (_dynamic, {"op_types_to_quantize": ["MatMul"], "per_channel": True}),
    "quantize_static": (_static, {}),
    "quantize_static by percentile": (_static, {"method": "Percentile"}),
    "8-bit weights": (_weights, {"bits": 8}),
    "4-bit weights": (_weights, {"bits": 4}),
    "nncf.quantize": (_nncf, {}),
    "OpenVINO in float32": (_openvino, {"precision": "f32"}),
    "OpenVINO in bfloat16": (_openvino, {"precision": "bf16"}),
    CONTROLLED: (_nncf, {"controlled": True}),
}
