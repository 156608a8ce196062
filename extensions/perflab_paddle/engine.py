"""Paddle Inference as an engine. Paddle itself is imported only in workers."""

import inspect
import sys
import warnings
from pathlib import Path

from perflab.core.errors import PerflabError
from perflab.core.files import is_paddle_json
from perflab.engines.protocol import (
    Engine,
    ExecutedGraph,
    Exposure,
    Found,
    InputSpec,
    Rewriting,
    Session,
    Settings,
    Tunables,
)
from perflab_paddle import catalogue, files

LAYER = "paddle layer"


class PaddleInference(Engine):
    name = package = extra = "paddle"
    formats = ("paddle",)
    forkable = cacheable = True
    levels = catalogue.LEVELS
    unoptimised = Settings(off=("inplace_pass",), level="none", options={"onednn": False})
    weight_suffixes = dict.fromkeys((files.PIR, files.LEGACY), files.WEIGHTS)

    def find(self, model: object) -> Found | None:
        if isinstance(model, Path):
            program = files.find_program(model)
            return Found(program, "paddle") if program else None
        if (paddle := sys.modules.get("paddle")) is None:
            return None
        ours = (paddle.nn.Layer, paddle.jit.dy2static.program_translator.StaticFunction)
        is_ours = isinstance(getattr(model, "__self__", model), ours) or inspect.isfunction(model)
        return Found(model, LAYER) if is_ours else None

    def recognises(self, file: Path) -> bool:
        return file.suffix.lower() != files.PIR or is_paddle_json(file)

    def stage(self, model: object, folder: Path) -> Path:
        if not isinstance(model, Path) or model.suffix.lower() not in (files.PIR, files.LEGACY):
            given = repr(model.name) if isinstance(model, Path) else f"a {type(model).__name__}"
            raise PerflabError(f"paddle takes a .json or .pdmodel program, or a Layer, not {given}.")
        return files.loadable(model, folder)

    def pass_names(self) -> list[str]:
        known = catalogue.PIR_PASSES | catalogue.PIR_OPT_IN | catalogue.LEGACY_PASSES | catalogue.LEGACY_OPT_IN
        return sorted(known.keys() - catalogue.MANDATORY)

    def rewriting(self, model: Path) -> Rewriting | None:
        from perflab_paddle.rewriting import PASSES, rewrite

        return Rewriting(rewrite, files.PIR, PASSES, in_place=True) if model.suffix == files.PIR else None

    def exposure(self, model: Path) -> Exposure | None:
        from perflab_paddle.rewriting import PIR_EXPOSURE

        return PIR_EXPOSURE if model.suffix == files.PIR else None

    def tunables(self, model: Path) -> Tunables:
        levels = ("basic", "none") if model.suffix == files.PIR else ("none",)
        added = catalogue.PIR_OPT_IN if model.suffix == files.PIR else catalogue.LEGACY_OPT_IN
        exact = [Settings(options={"onednn": False}), *(Settings(level=level) for level in levels)]
        return Tunables(exact=(*exact, *(Settings(on=(name,)) for name in added)))

    def recipe(self, model: Path, settings: Settings, path: str) -> str:
        from perflab_paddle.config import recipe

        return recipe(model, settings, path)

    def start(self) -> str:
        with warnings.catch_warnings(action="ignore"):
            import paddle
        import perflab_paddle.session  # noqa: F401

        return str(paddle.__version__)

    def check(self, settings: Settings, model: Path) -> None:
        from perflab_paddle.inspection import check_toggles

        self.inputs(model)
        check_toggles(model, settings)

    def inputs(self, model: Path) -> list[InputSpec]:
        from perflab_paddle.signature import read_inputs

        return read_inputs(model)

    def load(self, model: Path, settings: Settings) -> Session:
        from perflab_paddle.session import PaddleSession

        return PaddleSession(model, settings)

    def inspect(self, model: Path, settings: Settings, folder: Path, thorough: bool) -> ExecutedGraph:
        from perflab_paddle.inspection import inspect

        return inspect(model, settings, folder)
