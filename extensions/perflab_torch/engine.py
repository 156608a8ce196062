"""PyTorch as an engine. torch is imported only in workers, unless the user's process has it already."""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perflab.core.errors import PerflabError
from perflab.engines.pretrained import PRETRAINED, find_config, is_pretrained, require_loadable
from perflab.engines.protocol import Engine, ExecutedGraph, Found, InputSpec, Keep, Session, Settings, Traits, Tunables
from perflab_torch import options

if TYPE_CHECKING:
    from perflab.engines.decoding import DecoderSpec

MODULE = "torch module"


class Torch(Engine):
    name = package = extra = "torch"
    formats = (MODULE, "exported", PRETRAINED)
    forkable = cacheable = True
    levels = options.LEVELS

    def find(self, model: object) -> Found | None:
        if isinstance(model, Path):
            if config := find_config(model):
                return Found(config, PRETRAINED)
            return Found(model, "exported") if model.suffix.lower() == ".pt2" else None
        if (torch := sys.modules.get("torch")) is None:
            return None
        if isinstance(model, torch.export.ExportedProgram):
            return Found(model, "exported")
        is_ours = isinstance(getattr(model, "__self__", model), torch.nn.Module) or inspect.isfunction(model)
        return Found(model, MODULE) if is_ours else None

    def stage(self, model: object, folder: Path) -> Path:
        from perflab.engines.example import Bound

        if isinstance(model, Bound):
            from perflab_torch.files import stage_module

            return stage_module(model, folder)
        if not self.find(model):
            given = repr(model.name) if isinstance(model, Path) else f"a {type(model).__name__}"
            raise PerflabError(
                f"torch takes a module, a .pt2 file or a transformers model, not {given}. perflab opens no pickle."
            )
        if isinstance(model, Path):
            if is_pretrained(model):
                require_loadable(model)
            return model
        sys.modules["torch"].export.save(model, file := folder / f"{id(model)}.pt2")
        return file

    def pass_names(self) -> list[str]:
        return list(options.PASSES)

    def tunables(self, model: Path) -> Tunables:
        return Tunables(exact=(Settings(level=options.COMPILE), Settings(on=("freezing",), level=options.COMPILE)))

    def recipe(self, model: Path, settings: Settings, path: str) -> str:
        from perflab_torch.recipe import recipe

        return recipe(model, settings, path)

    def generation_recipe(self, model: Path, settings: Settings, path: str, spec: "DecoderSpec") -> str | None:
        return self.recipe(model, settings, path) if is_pretrained(model) else None

    def decoder_spec(self, model: Path) -> "DecoderSpec | None":
        if not is_pretrained(model):
            return None
        from perflab.engines.decoder_specs import spec_of
        from perflab_torch import pretrained

        module, specs = pretrained.load(model)
        return replace(spec_of(specs), weight_bytes=pretrained.weight_bytes(module))

    def start(self) -> str:
        import torch

        import perflab_torch.session  # noqa: F401

        return str(torch.__version__)

    def check(self, settings: Settings, model: Path) -> None:
        from perflab_torch.files import is_exported

        options.check_settings(settings, is_exported(model))

    def inputs(self, model: Path) -> list[InputSpec]:
        from perflab_torch.files import read_inputs

        return read_inputs(model)

    def load(self, model: Path, settings: Settings) -> Session:
        from perflab_torch.session import TorchSession

        return TorchSession(model, settings)

    def traits(self, model: Path) -> Traits:
        from perflab_torch.modules import precision_of
        from perflab_torch.session import TorchSession

        return Traits(precision_of(TorchSession(model, self.unoptimised).module))

    def load_perturbed(self, model: Path, perturb: Callable[[Any], Any]) -> Session:
        from perflab_torch.modules import perturbed
        from perflab_torch.session import TorchSession

        session = TorchSession(model, self.unoptimised)
        session.module = perturbed(session.module, perturb)
        return session

    def watch_tensors(
        self, model: Path, settings: Settings, inputs: Mapping[str, Any], folder: Path, keep: Keep
    ) -> None:
        from perflab_torch.session import TorchSession
        from perflab_torch.tensors import watch_module

        if settings.level == options.COMPILE:
            super().watch_tensors(model, settings, inputs, folder, keep)
        else:
            watch_module(TorchSession(model, settings), inputs, keep)

    def inspect(self, model: Path, settings: Settings, folder: Path, thorough: bool) -> ExecutedGraph:
        from perflab_torch.session import inspect

        return inspect(model, settings)
