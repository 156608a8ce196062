"""A model loaded in onnxruntime."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnxruntime as ort
import psutil

from perflab.core.errors import PerflabError
from perflab.engines.onnxruntime.options import session_options
from perflab.engines.protocol import Settings

_LONGEST_CAUSE = 400
# The status code, and the C++ file, line and signature that onnxruntime puts before what went wrong.
_NOISE = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |\S+\.(?:cc|h|cpp):\d+ (?:[^()]*\(.*?\)(?: const)? )?")


def create_session(model: Path | bytes, settings: Settings, options: ort.SessionOptions) -> ort.InferenceSession:
    try:
        return ort.InferenceSession(
            model,
            options,
            providers=["CPUExecutionProvider"],
            disabled_optimizers=list(settings.off),
            enable_fallback=False,
        )
    except Exception as error:
        raise PerflabError(f"onnxruntime can't load the model: {_cause(error)}") from error


class OrtSession:
    def __init__(self, model: Path, settings: Settings) -> None:
        process = psutil.Process()
        before = process.num_threads()
        self._session = create_session(model, settings, session_options(settings))
        # No call gives the default thread count, but the pool is started with the session.
        self.threads = settings.threads or process.num_threads() - before + 1
        self.output_names = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        try:
            outputs: list[Any] = self._session.run(None, inputs)
        except Exception as error:
            raise PerflabError(f"onnxruntime can't run the model: {_cause(error)}") from error
        return outputs


def _cause(error: Exception) -> str:
    text = _NOISE.sub("", " ".join(str(error).split()))
    text = re.sub(r"Load model from .*? failed:\s*|Non-zero status code returned ", "", text)
    return (text if len(text) <= _LONGEST_CAUSE else text[:_LONGEST_CAUSE] + "…").rstrip(". ") + "."
