"""torch's conversions. The routes import torch when they are taken."""

import contextlib
import getpass
import importlib.util
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from perflab.conversion.probe import Probe
from perflab.conversion.protocol import Arrays, Converter, Job, Route
from perflab.conversion.stages import IMPORT
from perflab.core.errors import missing_extra
from perflab.engines import pretrained
from perflab.engines.example import Example
from perflab_torch import hooks
from perflab_torch import pretrained_export as steps
from perflab_torch.engine import MODULE


def _route(name: str) -> Callable[[Job], Any]:
    def run(job: Job) -> Any:
        try:
            from perflab_torch import exporting
        except ModuleNotFoundError:
            raise missing_extra("This conversion", "torch") from None
        return getattr(exporting, name)(job)

    return run


def _pretrained_to_onnx(job: Job) -> None:
    """The builder's opset is fixed, so to ask for one is to ask for torch's exporter."""
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise missing_extra("A transformers model", "transformers")
    with job.stage(IMPORT):
        job.apart(steps.start)
    if pretrained.is_causal(pretrained.read_config(job.model)) and job.wishes.opset is None:
        with job.stage("build"):
            cause = job.apart(steps.build, job.model, job.target)
        job.probe.findings.append(
            f"torch exported it, since onnxruntime-genai's builder {cause}."
            if cause
            else "onnxruntime-genai's builder made it, with some operators of its own. --opset 18 keeps to ONNX's."
        )
        if not cause:
            return
    with job.stage("read"):
        job.apart(steps.load, job.model)
    with job.stage(hooks.CAPTURE):
        job.apart(steps.capture)
    with job.stage(hooks.TRANSLATE):
        reached = job.apart(steps.translate, job.wishes.opset)
    if job.wishes.opset not in (None, reached):
        job.probe.findings.append(f"torch could not take the model to opset {job.wishes.opset}, and wrote {reached}.")
    with job.stage(hooks.OPTIMISE):
        job.apart(steps.optimise)
    with job.stage(hooks.SAVE):
        job.apart(steps.save, job.target)


class TorchConverter(Converter):
    routes = (
        Route(MODULE, "onnx", _route("to_onnx"), ".onnx", ("dynamic", "opset", "input_names", "output_names")),
        Route(MODULE, "exported", _route("to_exported"), ".pt2", ("dynamic",)),
        Route(MODULE, "compile", _route("to_compiled"), None, ("dynamic",)),
        Route("exported", "onnx", _route("program_to_onnx"), ".onnx", ("opset",)),
        Route(pretrained.PRETRAINED, "onnx", _pretrained_to_onnx, ".onnx", ("opset",)),
    )
    advice = {hooks.BUILD: "That is the C++ or Triton compiler, whose work Inductor caches."}  # noqa: RUF012

    def watch(self, probe: Probe) -> contextlib.AbstractContextManager[None]:
        return hooks.watch(probe)

    def borrow(self, model: Any) -> contextlib.AbstractContextManager[None]:
        from perflab_torch.modules import borrow

        return borrow(model)

    def evaluate(self, model: Any, example: Example, arrays: Arrays) -> Arrays:
        from perflab_torch.exporting import evaluate

        return evaluate(model, example, arrays)

    def precision(self, model: Any) -> str:
        from perflab_torch.modules import precision_of

        return precision_of(model)

    def perturbed(self, model: Any, perturb: Callable[[Any], Any]) -> Any:
        from perflab_torch.modules import perturbed

        return perturbed(model, perturb)

    def cache_folders(self) -> dict[str, Path]:
        folder = Path(tempfile.gettempdir())
        with contextlib.suppress(KeyError, OSError):
            folder /= f"torchinductor_{getpass.getuser()}"
        folder = Path(os.environ.get(hooks.CACHE_VARIABLE, folder))
        return {"Inductor's cache": folder} if importlib.util.find_spec("torch") else {}
