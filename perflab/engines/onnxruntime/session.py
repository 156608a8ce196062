"""A model loaded in onnxruntime."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnxruntime as ort
import psutil

from perflab.core.errors import PerflabError, in_brief
from perflab.engines.onnxruntime.options import session_options
from perflab.engines.onnxruntime.providers import CPU, chosen_provider, fallback_notes, require_provider
from perflab.engines.protocol import Session, Settings

# The status code, and the C++ file, line and signature that onnxruntime puts before what went wrong.
_NOISE = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |\S+\.(?:cc|h|cpp):\d+ (?:[^()]*\(.*?\)(?: const)? )?")


def create_session(model: Path | bytes, settings: Settings, options: ort.SessionOptions) -> ort.InferenceSession:
    provider, own = chosen_provider(settings)
    if provider != CPU:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    try:
        session = ort.InferenceSession(
            model,
            options,
            providers=[CPU] if provider == CPU else [(provider, own), CPU],
            disabled_optimizers=list(settings.off),
            enable_fallback=False,
        )
    except Exception as error:
        raise PerflabError(f"onnxruntime can't load the model: {_cause(error)}") from error
    require_provider(session, provider)
    return session


class OrtSession(Session):
    def __init__(self, model: Path, settings: Settings) -> None:
        process = psutil.Process()
        before = process.num_threads()
        self._session = create_session(model, settings, session_options(settings))
        # No call gives the default thread count, but the pool is started with the session.
        self.threads = settings.threads or process.num_threads() - before + 1
        self.output_names = [output.name for output in self._session.get_outputs()]
        self.notes = fallback_notes(self._session, chosen_provider(settings)[0])

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        return run_session(self._session, inputs)

    def share(self) -> Session:
        return self


def run_session(session: ort.InferenceSession, inputs: Mapping[str, Any]) -> list[Any]:
    try:
        outputs: list[Any] = session.run(None, inputs)
    except Exception as error:
        raise PerflabError(f"onnxruntime can't run the model: {_cause(error)}") from error
    return outputs


def _cause(error: Exception) -> str:
    text = _NOISE.sub("", " ".join(str(error).split()))
    return in_brief(re.sub(r"Load model from .*? failed:\s*|Non-zero status code returned ", "", text))
