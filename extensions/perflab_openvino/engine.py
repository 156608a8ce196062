"""OpenVINO as an engine. OpenVINO itself is imported only in workers."""

import io
import os
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perflab.core.errors import PerflabError
from perflab.engines.onnx.editing import ONNX_EXPOSURE, ONNX_REWRITING
from perflab.engines.onnx.tensors import watch_onnx
from perflab.engines.protocol import (
    Engine,
    ExecutedGraph,
    Exposure,
    Found,
    InputSpec,
    Keep,
    Rewriting,
    Session,
    Settings,
    Traits,
    Tunables,
)
from perflab.workers.home import at_home
from perflab_openvino import COMPILED, IR, CompiledModel

if TYPE_CHECKING:
    from perflab.engines.decoding import DecoderSpec

_COMPILED = "compiled OpenVINO"


def import_openvino() -> str:
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino

    return str(openvino.__version__).partition("-")[0]


class OpenVino(Engine):
    name = package = extra = "openvino"
    formats = ("openvino", "onnx", _COMPILED)
    forkable = cacheable = True
    weight_suffixes = {IR: ".bin"}  # noqa: RUF012

    def find(self, model: object) -> Found | None:
        if isinstance(model, CompiledModel) or (isinstance(model, Path) and model.suffix == COMPILED):
            return Found(model, _COMPILED)
        return Found(model, "openvino") if isinstance(model, Path) and model.suffix.lower() == IR else None

    def recognises(self, file: Path) -> bool:
        with file.open("rb") as stream:
            return b"<net" in stream.read(400)

    def stage(self, model: object, folder: Path) -> Path:
        from perflab.graph.files import as_file

        if not isinstance(model, CompiledModel):
            return as_file(model, folder)
        file = Path(tempfile.mkdtemp(dir=folder), f"model{COMPILED}")
        model.compiled.export_model(stream := io.BytesIO())
        file.write_bytes(stream.getbuffer())
        return file

    def rewriting(self, model: Path) -> Rewriting | None:
        return None if self.find(model) else ONNX_REWRITING

    def exposure(self, model: Path) -> Exposure | None:
        return None if self.find(model) else ONNX_EXPOSURE

    def traits(self, model: Path) -> Traits:
        """Weights that are only stored in float16 are computed with in float32."""
        if model.suffix.lower() != IR:
            return Traits()
        import openvino

        nodes = openvino.Core().read_model(model).get_ops()
        if any(node.get_type_name() == "FakeQuantize" for node in nodes):
            return Traits("int8")
        computed = (node for node in nodes if node.get_type_name() != "Constant")
        kinds = {each.get_element_type().get_type_name() for node in computed for each in node.outputs()}
        return Traits("bfloat16" if "bf16" in kinds else "float16" if "f16" in kinds else "float32")

    def tunables(self, model: Path) -> Tunables:
        return Tunables(
            static=None if model.suffix == COMPILED else Settings(options={"static": True}),
            lossy=tuple(Settings(options={"INFERENCE_PRECISION_HINT": kind}) for kind in ("bf16", "f16")),
            concurrent=(Settings(options={"PERFORMANCE_HINT": "THROUGHPUT"}),),
            unlikely=tuple(
                Settings(options={key: value})
                for key in ("ENABLE_CPU_PINNING", "ENABLE_HYPER_THREADING")
                for value in (True, False)
            ),
        )

    def recipe(self, model: Path, settings: Settings, path: str) -> str | None:
        from perflab_openvino.session import recipe

        return None if model.suffix == COMPILED else recipe(model, settings, path)

    def start(self) -> str:
        version = import_openvino()
        import perflab_openvino.session  # noqa: F401

        return version

    def check(self, settings: Settings, model: Path) -> None:
        from perflab_openvino.properties import check_settings

        if model.suffix == COMPILED and settings.options.get("static"):
            raise PerflabError("The model is compiled already, so its shapes can't be fixed. Name its file.")
        check_settings(settings)

    def inputs(self, model: Path) -> list[InputSpec]:
        if not self.find(model):
            specs: list[InputSpec] = at_home("perflab.engines.onnx.inputs:read_inputs", model)
            return specs
        from perflab_openvino.session import read_inputs

        return read_inputs(model)

    def decoder_spec(self, model: Path) -> "DecoderSpec | None":
        if not self.find(model):
            spec: DecoderSpec = at_home("perflab.engines.onnx.decoders:read_decoder", model)
            return spec
        from perflab.engines.decoder_specs import spec_of
        from perflab_openvino.session import weight_bytes

        return (
            None if model.suffix == COMPILED else replace(spec_of(self.inputs(model)), weight_bytes=weight_bytes(model))
        )

    def load(self, model: Path, settings: Settings) -> Session:
        from perflab_openvino.session import OpenVinoSession

        return OpenVinoSession(model, settings)

    def watch_tensors(
        self, model: Path, settings: Settings, inputs: Mapping[str, Any], folder: Path, keep: Keep
    ) -> None:
        if self.find(model):
            super().watch_tensors(model, settings, inputs, folder, keep)
        else:
            watch_onnx(lambda window: self.load(window, settings), model, inputs, folder, keep)

    def inspect(self, model: Path, settings: Settings, folder: Path, thorough: bool) -> ExecutedGraph:
        from perflab_openvino.session import inspect

        return inspect(model, settings)
