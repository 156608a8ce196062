"""The default engine. onnxruntime itself is imported only in workers."""

import importlib.util
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perflab.core.errors import PerflabError
from perflab.engines.companions import GENAI_CONFIG, decoder_file
from perflab.engines.onnx.editing import ONNX_EXPOSURE, ONNX_REWRITING
from perflab.engines.onnx.tensors import watch_onnx
from perflab.engines.onnxruntime.catalogue import CUSTOM_OPS, LEVELS, PASSES, RULE_RUNNERS, STATIC, is_ort_format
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

if TYPE_CHECKING:
    from perflab.engines.decoding import DecoderSpec

_SELDOM_PAY = (
    ("session.dynamic_block_base", 4),
    ("session.set_denormal_as_zero", 1),
    ("enable_mem_pattern", False),
    ("execution_order", "priority_based"),
    ("execution_mode", "parallel"),
    ("session.intra_op.allow_spinning", 0),
    ("enable_mem_reuse", False),
    ("session.dynamic_block_base", 2),
    ("enable_cpu_mem_arena", False),
    ("session.use_device_allocator_for_initializers", 1),
    ("session.disable_prepacking", 1),
)
_TUNABLES = Tunables(
    static=Settings(options={STATIC: True}),
    exact=tuple(Settings(level=level) for level in ("extended", "basic", "none")),
    lossy=(Settings(on=("GeluApproximation",)),),
    concurrent=(Settings(options={"session.intra_op.allow_spinning": 0}),),
    frugal=(Settings(options={"enable_cpu_mem_arena": False}), Settings(options={"session.disable_prepacking": 1})),
    unlikely=tuple(Settings(options={key: value}) for key, value in _SELDOM_PAY),
    # Otherwise its threads spin for some 60 ms after each call, and slow whatever the application does next.
    among_others={"session.force_spinning_stop": 1},
)


class OnnxRuntime(Engine):
    name = "onnxruntime"
    package = "onnxruntime"
    formats = ("onnx", "ort")
    levels = LEVELS
    unoptimised = Settings(level="none")
    folding_level = "basic"
    pass_groups = tuple(RULE_RUNNERS.values())
    library_options = (CUSTOM_OPS,)
    forkable = cacheable = True

    def find(self, model: object) -> Found | None:
        if is_ort_format(model):
            return Found(model, "ort")
        if isinstance(model, Path) and os.path.isfile(model / GENAI_CONFIG):
            return Found(model / decoder_file(model / GENAI_CONFIG), "onnx")
        is_file = isinstance(model, Path) and model.suffix.lower() in (".onnx", ".onnxtxt")
        is_proto = "onnx" in sys.modules and isinstance(model, sys.modules["onnx"].ModelProto)
        return Found(model, "onnx") if is_file or is_proto else None

    def rewriting(self, model: Path) -> Rewriting | None:
        return None if is_ort_format(model) else ONNX_REWRITING

    def exposure(self, model: Path) -> Exposure | None:
        return None if is_ort_format(model) else ONNX_EXPOSURE

    def tunables(self, model: Path) -> Tunables:
        return replace(_TUNABLES, static=None, exact=(), lossy=()) if is_ort_format(model) else _TUNABLES

    def recipe(self, model: Path, settings: Settings, path: str) -> str:
        from perflab.engines.onnxruntime.options import recipe

        return recipe(settings, path)

    def generation_recipe(self, model: Path, settings: Settings, path: str, spec: "DecoderSpec") -> str:
        from perflab.engines.loops import generation_code

        outputs = list(self.load(model, settings).output_names)
        return self.recipe(model, settings, path) + generation_code(spec, outputs, spec.in_place)

    def decoder_spec(self, model: Path) -> "DecoderSpec":
        with self._as_onnx(model) as file:
            spec: DecoderSpec = at_home("perflab.engines.onnx.decoders:read_decoder", file)
        return spec

    def pass_names(self) -> list[str]:
        return [name for name, known in PASSES.items() if known.switchable]

    def stage(self, model: object, folder: Path) -> Path:
        from perflab.graph.files import as_file

        return model if isinstance(model, Path) and is_ort_format(model) else as_file(model, folder)

    def start(self) -> str:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        if not importlib.util.find_spec("onnxruntime"):
            raise PerflabError("No build of onnxruntime is installed. Run: pip install onnxruntime")
        import onnxruntime

        # Imported now, so that it doesn't count towards a model's load time.
        import perflab.engines.onnxruntime.session  # noqa: F401

        onnxruntime.disable_telemetry_events()
        return str(onnxruntime.__version__)

    def check(self, settings: Settings, model: Path) -> None:
        from perflab.engines.onnxruntime.ort_format import check_ort_settings
        from perflab.engines.onnxruntime.toggles import check_placements, check_toggles

        if is_ort_format(model):
            check_ort_settings(settings)
        check_toggles(settings)
        check_placements(settings, model)
        dims = (
            (dim for spec in self.inputs(model) for dim in spec.shape or ()) if settings.options.get(STATIC) else None
        )
        if dims is not None and not any(isinstance(dim, str) for dim in dims):
            raise PerflabError(f"The model has no dynamic dimension with a name, so {STATIC!r} would change nothing.")

    def inputs(self, model: Path) -> list[InputSpec]:
        with self._as_onnx(model) as file:
            specs: list[InputSpec] = at_home("perflab.engines.onnx.inputs:read_inputs", file)
        return specs

    def load(self, model: Path, settings: Settings) -> Session:
        from perflab.engines.onnxruntime.session import OrtSession

        return OrtSession(model, settings)

    def traits(self, model: Path) -> Traits:
        from perflab.engines.onnx.traits import read_traits

        with self._as_onnx(model) as file:
            return read_traits(file)

    def load_perturbed(self, model: Path, perturb: Callable[[Any], Any]) -> Session:
        from perflab.engines.onnxruntime.probes import load_perturbed

        with self._as_onnx(model) as file:
            return load_perturbed(file, self.unoptimised, perturb)

    def load_strict(self, model: Path) -> Session | None:
        from perflab.engines.onnxruntime.probes import load_strict

        with self._as_onnx(model) as file:
            return load_strict(file, self.unoptimised)

    def untaken_branches(self, model: Path, feeds: Sequence[Mapping[str, Any]], folder: Path) -> list[str]:
        from perflab.engines.onnxruntime.probes import untaken_branches

        with self._as_onnx(model) as file:
            return untaken_branches(file, self.unoptimised, feeds, folder)

    def watch_tensors(
        self, model: Path, settings: Settings, inputs: Mapping[str, Any], folder: Path, keep: Keep
    ) -> None:
        with self._as_onnx(model) as file:
            watch_onnx(lambda window: self.load(window, settings), file, inputs, folder, keep)

    def inspect(self, model: Path, settings: Settings, folder: Path, thorough: bool) -> ExecutedGraph:
        from perflab.engines.onnxruntime.inspection import inspect

        return inspect(model, settings, folder, thorough)

    def _as_onnx(self, model: Path) -> AbstractContextManager[Path]:
        if not is_ort_format(model):
            return nullcontext(model)
        from perflab.engines.onnxruntime.ort_format import as_onnx

        return as_onnx(model, self.unoptimised)
