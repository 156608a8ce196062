"""From ONNX to OpenVINO's IR, in a worker."""

import importlib.util
from pathlib import Path
from typing import Any

from perflab.conversion.protocol import Converter, Job, Route
from perflab.conversion.stages import IMPORT
from perflab.core.errors import PerflabError, missing_extra
from perflab.graph.files import read_model
from perflab_openvino import IR
from perflab_openvino.engine import import_openvino


def _to_ir(job: Job) -> None:
    if importlib.util.find_spec("openvino") is None:
        raise missing_extra("Converting to OpenVINO", "openvino")
    with job.stage(IMPORT):
        job.apart(_start)
    with job.stage("read"):
        job.apart(_read, job.model)
    with job.stage("translate"):
        job.apart(_translate, job.model)
    with job.stage("save"):
        job.apart(_save, job.target)


def _start(state: dict[str, Any]) -> None:
    import onnx  # noqa: F401

    import_openvino()


def _read(state: dict[str, Any], source: Path) -> None:
    """This names what is wrong with a bad file, and refuses weights outside its folder."""
    read_model(source)


def _translate(state: dict[str, Any], source: Path) -> None:
    import openvino as ov

    from perflab_openvino.session import cause

    try:
        state["model"] = ov.convert_model(source)
    except Exception as error:
        raise PerflabError(cause(error)) from error


def _save(state: dict[str, Any], target: Path) -> None:
    import openvino as ov

    ov.save_model(state["model"], target.with_suffix(IR), compress_to_fp16=False)
    target.with_suffix(IR).replace(target)


class OpenVinoConverter(Converter):
    routes = (Route("onnx", "openvino", _to_ir, IR),)
