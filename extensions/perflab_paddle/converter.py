"""Paddle's conversions: a layer or function to a static program, and a program to ONNX."""

import contextlib
import importlib.util
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from perflab.conversion.probe import Probe
from perflab.conversion.protocol import Arrays, Converter, Job, Route
from perflab.conversion.stages import IMPORT
from perflab.core.errors import PerflabError
from perflab.engines.example import Example
from perflab.graph.files import read_model
from perflab_paddle import hooks
from perflab_paddle.engine import LAYER
from perflab_paddle.files import PIR, weights_of
from perflab_paddle.signature import read_inputs

_USUAL_OPSET = 17
_COMPLAINT = re.compile(r"\[Paddle2ONNX\] *(?! *Start parsing| *Use opset)(.+)")


def _to_static(job: Job) -> None:
    from perflab_paddle.layers import to_static

    to_static(job)


def _to_onnx(job: Job) -> None:
    if importlib.util.find_spec("paddle2onnx") is None:
        raise PerflabError(
            "Paddle to ONNX needs paddle2onnx. It pins an old onnx, so run: pip install --no-deps paddle2onnx"
        )
    # paddle2onnx ends the process when it meets an operator that it can't map.
    with job.stage(IMPORT):
        job.apart(_import_paddle2onnx)
    with job.stage("translate"):
        try:
            job.apart(_export, job.model, job.target, job.wishes.opset)
        except PerflabError as error:
            if said := _COMPLAINT.findall(getattr(error, "log", "")):
                raise PerflabError(f"paddle2onnx gave up: {' '.join(said)}") from error
            raise
    if job.wishes.dynamic:
        with job.stage("save"):
            job.apart(_name_dimensions, job.target, job.wishes.dynamic)


def _import_paddle2onnx(state: dict[str, Any]) -> None:
    with warnings.catch_warnings(action="ignore"):
        import paddle2onnx  # noqa: F401


def _export(state: dict[str, Any], model: Path, target: Path, opset: int | None) -> None:
    import paddle2onnx

    read_inputs(model)
    paddle2onnx.export(
        str(model),
        str(weights_of(model) or ""),
        str(target),
        opset_version=opset or _USUAL_OPSET,
        auto_upgrade_opset=opset is None,
        external_file=f"{target}.data",
        # Its default tool installs packages as it runs.
        optimize_tool="None",
    )


def _name_dimensions(state: dict[str, Any], target: Path, dynamic: Mapping[str, Mapping[int, str]]) -> None:
    """A Paddle program has no names for them."""
    model = read_model(target)
    for value in model.graph.input:
        for axis, label in dynamic.get(value.name, {}).items():
            value.type.tensor_type.shape.dim[axis].dim_param = label
    target.write_bytes(model.SerializeToString())


class PaddleConverter(Converter):
    routes = (
        Route(LAYER, "paddle", _to_static, PIR, ("dynamic", "input_names", "output_names", "sot")),
        Route("paddle", "onnx", _to_onnx, ".onnx", ("opset",)),
    )
    advice = {  # noqa: RUF012
        hooks.LOADING: "A slow or scanned folder does that: compare another with --scratch DIR, and run `doctor`.",
        hooks.TRANSFORM: 'tables["functions"] says which function. paddle.jit.not_to_static spares one.',
    }

    def watch(self, probe: Probe) -> contextlib.AbstractContextManager[None]:
        return hooks.watch(probe)

    def borrow(self, model: Any) -> contextlib.AbstractContextManager[None]:
        from perflab_paddle.layers import borrow

        return borrow(model)

    def evaluate(self, model: Any, example: Example, arrays: Arrays) -> Arrays:
        from perflab_paddle.layers import evaluate

        return evaluate(model, example, arrays)

    def precision(self, model: Any) -> str:
        from perflab_paddle.layers import precision_of

        return precision_of(model)

    def cache_folders(self) -> dict[str, Path]:
        folder = Path.home() / ".cache" / "paddle" / "to_static_tmp"
        return {"Paddle's cache": folder} if importlib.util.find_spec("paddle") else {}
