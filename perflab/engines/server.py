"""What a worker process can be asked to do."""

import importlib.util
import os
import platform
import re
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perflab.core.errors import PerflabError, missing_extra, summarise
from perflab.core.paths import without_home
from perflab.core.stamps import installed_packages, joint_stamp, loaded_code
from perflab.engines.protocol import Engine, ExecutedGraph, InputSpec, Session, Settings, Traits
from perflab.timing.turns import find_devices
from perflab.workers.home import at_home

if TYPE_CHECKING:
    from perflab.engines.decoding import Decoder, DecoderSpec


@dataclass(frozen=True)
class Loaded:
    load_s: float
    threads: int
    notes: tuple[str, ...]


def import_engine(name: str) -> None:
    """In a fork server."""
    from perflab.engines.registry import find_engine

    WorkerServer().start(find_engine(name))
    find_devices()


class WorkerServer:
    """Lives in a worker, and holds its engine and at most one loaded model."""

    def start(self, engine: Engine) -> str:
        if engine.extra and importlib.util.find_spec(engine.package) is None:
            raise missing_extra(f"The engine {engine.name!r}", engine.extra)
        self._engine = engine
        return engine.start()

    def start_as_guest(self, engine: Engine, place: str) -> dict[str, str]:
        """In the environment that the user calls `place`. It gives the versions of the engine, Python and NumPy."""
        if missing := [name for name in (engine.package, "numpy") if importlib.util.find_spec(name) is None]:
            raise PerflabError(
                f"The environment {place!r} has no {' and no '.join(missing)}. "
                f"Install {'both' if missing[1:] else 'it'} there, or give --python another environment."
            )
        try:
            import numpy

            version = self.start(engine)
        except ImportError as error:
            cause = without_home(summarise(error)).rstrip(".")
            raise PerflabError(f"{engine.name} doesn't start in {place!r}: {cause}. Mend that environment.") from None
        return {engine.name: version, "python": platform.python_version(), "numpy": numpy.__version__}

    def code_stamp(self) -> str:
        """Which of Python's own modules are loaded is a matter of chance, so its version stands for them."""
        standard = os.path.dirname(os.__file__)
        files = [each for each in loaded_code() if "-packages" in each or not each.startswith(standard)]
        return f"{sys.version} {joint_stamp([*files, *installed_packages()])}"

    def check(self, settings: Settings, model: Path) -> None:
        self._engine.check(settings, model)

    def inputs(self, model: Path) -> list[InputSpec]:
        return self._engine.inputs(model)

    def inspect(self, model: Path, settings: Settings, folder: Path, thorough: bool) -> ExecutedGraph:
        return self._engine.inspect(model, settings, folder, thorough)

    def recipe(self, model: Path, settings: Settings, path: str) -> str | None:
        return self._engine.recipe(model, settings, path)

    def generation_recipe(self, model: Path, settings: Settings, path: str, spec: "DecoderSpec") -> str | None:
        return self._engine.generation_recipe(model, settings, path, spec)

    def decoder_spec(self, model: Path) -> "DecoderSpec":
        from perflab.engines.decoder_specs import spec_of

        return self._engine.decoder_spec(model) or spec_of(self._engine.inputs(model))

    def decoder(self, spec: "DecoderSpec") -> "Decoder":
        """On the loaded model."""
        from perflab.engines.decoding import GraphDecoder

        return self.session.decoder(spec) or GraphDecoder(spec, self.outputs)

    def load(self, model: Path, settings: Settings) -> Loaded:
        self._loaded = model, settings
        began = time.perf_counter()
        self.session = self._engine.load(model, settings)
        return Loaded(time.perf_counter() - began, self.session.threads, tuple(self.session.notes))

    def traits(self, model: Path) -> Traits:
        return self._engine.traits(model)

    def untaken_branches(self, model: Path, feeds: Sequence[Mapping[str, Any]], folder: Path) -> list[str]:
        return self._engine.untaken_branches(model, feeds, folder)

    def load_perturbed(self, model: Path, perturb: Callable[[Any], Any]) -> None:
        self.unload()
        self.session = self._engine.load_perturbed(model, perturb)

    def load_strict(self, model: Path) -> bool:
        """Whether the engine has such a way to load this model."""
        self.unload()
        if (session := self._engine.load_strict(model)) is None:
            return False
        self.session = session
        return True

    def notes(self) -> tuple[str, ...]:
        return tuple(self.session.notes)

    def unload(self) -> None:
        vars(self).pop("session", None)

    def another_session(self) -> Session:
        """On the loaded model, for another thread's requests."""
        return self.session.share() or self._engine.load(*self._loaded)

    def outputs(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        values = self.session.run(inputs)
        return dict(zip(self.session.output_names, values, strict=True))

    def figures(self) -> dict[str, float]:
        return self.session.figures()

    def peak_memory(self) -> int:
        """The most resident memory that this process has held."""
        if sys.platform == "win32":
            return int(at_home(f"{__name__}:peak_working_set", os.getpid()))
        if sys.platform == "linux":
            # getrusage would give the parent's peak, which survives fork and exec.
            return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text("utf-8", "replace"))[0]) * 1024
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if sys.platform == "win32":

    def peak_working_set(pid: int) -> int:
        import psutil

        return psutil.Process(pid).memory_info().peak_wset
