"""The default engine. onnxruntime itself is imported only in workers."""

import os
from pathlib import Path

from perflab.engines.onnxruntime.catalogue import LEVELS, PASSES
from perflab.engines.protocol import ExecutedGraph, InputSpec, Session, Settings


class OnnxRuntime:
    name = "onnxruntime"
    levels: tuple[str, ...] = LEVELS
    unoptimised = Settings(level="none")

    def pass_names(self) -> list[str]:
        return [name for name, known in PASSES.items() if known.switchable]

    def stage(self, model: object, folder: Path) -> Path:
        from perflab.graph.files import as_file

        return as_file(model, folder)

    def start(self) -> str:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        # Imported now, so that it doesn't count towards a model's load time.
        import perflab.engines.onnxruntime.session  # noqa: F401

        onnxruntime.disable_telemetry_events()
        return str(onnxruntime.__version__)

    def check(self, settings: Settings) -> None:
        from perflab.engines.onnxruntime.toggles import check_toggles

        check_toggles(settings)

    def inputs(self, model: Path) -> list[InputSpec]:
        from perflab.engines.onnxruntime.signature import read_inputs

        return read_inputs(model)

    def load(self, model: Path, settings: Settings) -> Session:
        from perflab.engines.onnxruntime.session import OrtSession

        return OrtSession(model, settings)

    def inspect(self, model: Path, settings: Settings, folder: Path, thorough: bool) -> ExecutedGraph:
        from perflab.engines.onnxruntime.inspection import inspect

        return inspect(model, settings, folder, thorough)
