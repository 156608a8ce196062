"""Time by node, from onnxruntime's own profiler."""

import dataclasses
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from perflab.core.errors import PerflabError
from perflab.engines.onnxruntime.catalogue import is_ort_format
from perflab.engines.onnxruntime.options import saving_options, session_options
from perflab.engines.onnxruntime.providers import chosen_provider, compiles_nodes
from perflab.engines.onnxruntime.session import OrtSession, create_session
from perflab.engines.operators import KEPT, Profile, timed
from perflab.engines.protocol import Settings
from perflab.workers.home import at_home

_READER = "perflab.engines.onnxruntime.profile"


class OrtOperators:
    def __init__(self, model: Path, settings: Settings, inputs: Mapping[str, Any], folder: Path) -> None:
        kept, folder = folder / KEPT, Path(tempfile.mkdtemp(dir=folder))
        if not is_ort_format(model):
            model = at_home(f"{_READER}:with_named_nodes", model, folder)
        self._provider = chosen_provider(settings)[0]
        executed = None if compiles_nodes(self._provider) else _executed(model, settings, folder, kept)
        self._graphs = executed if is_ort_format(model) else model, executed
        options = session_options(settings)
        options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
        self._session = OrtSession(model, settings, options)
        self.bind(inputs)

    def bind(self, inputs: Mapping[str, Any]) -> None:
        self._call = self._session.bind(inputs)

    def run(self) -> float:
        return timed(self._call)

    def finish(self) -> Profile:
        del self._call
        file = Path(vars(self).pop("_session").session.end_profiling())
        profile: Profile = at_home(f"{_READER}:read_profile", file, *self._graphs)
        note = f"{self._provider} compiles the nodes that it takes, so each compiled part is timed as one node."
        return dataclasses.replace(profile, notes=(*profile.notes, *[note] * compiles_nodes(self._provider)))


def _executed(model: Path, settings: Settings, folder: Path, kept: Path) -> Path | None:
    if (kept / "executed.onnx").exists():
        return kept / "executed.onnx"
    options = saving_options(settings, file := folder / "executed.onnx")
    try:
        create_session(model, settings, options)
    except PerflabError:
        return None  # Not every graph can be saved. If it can't be loaded either, the next attempt says so.
    finally:
        (folder / "weights").unlink(missing_ok=True)
    kept.mkdir(exist_ok=True)
    return file.replace(kept / file.name)
