"""Where a reference's outputs come from: a file in a worker, or a model in the user's process."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from perflab.accuracy.comparator import Outputs
from perflab.accuracy.rounding import Perturbation
from perflab.conversion.chain import Chain
from perflab.conversion.quiet import quietly
from perflab.engines.pool import EnginePool
from perflab.engines.protocol import Engine, Settings, Traits
from perflab.engines.server import WorkerServer
from perflab.models.variants import Variant
from perflab.runner.context import Context
from perflab.workers.worker import WorkerError

Run = Callable[[Mapping[str, Any]], Outputs]


class Source(Protocol):
    def traits(self) -> Traits: ...

    def running(
        self, perturb: Perturbation | None = None, as_usual: bool = False
    ) -> contextlib.AbstractContextManager[Run]:
        """A function that runs the model: with optimisation off, unless `as_usual`, and perturbed if that is asked."""

    def untaken_branches(self, feeds: Sequence[Mapping[str, Any]]) -> list[str]: ...


@dataclass
class FileSource:
    """It uses the engine's spare worker until `racing` is set, and from then on one that ends with each job."""

    pool: EnginePool
    engine: Engine
    file: Path
    folder: Path
    racing: bool = False

    def traits(self) -> Traits:
        return self.pool.started(self.engine).ask(WorkerServer.traits, self.file)

    @contextlib.contextmanager
    def running(self, perturb: Perturbation | None = None, as_usual: bool = False) -> Iterator[Run]:
        with contextlib.ExitStack() as stack:
            own = stack.enter_context(self.pool.spawn()) if self.racing else None

            def ask(*call: Any) -> Any:
                return (own or self.pool.started(self.engine)).ask(*call)

            if own:
                ask(WorkerServer.start, self.engine)
            load = (
                (WorkerServer.load_perturbed, self.file, perturb)
                if perturb
                else (WorkerServer.load, self.file, Settings() if as_usual else self.engine.unoptimised)
            )
            ask(WorkerServer.unload)
            ask(*load)
            crashed = False

            def run(values: Mapping[str, Any]) -> Outputs:
                nonlocal crashed
                if crashed:
                    ask(*load)
                    crashed = False
                try:
                    outputs: Outputs = ask(WorkerServer.outputs, values)
                except WorkerError:
                    crashed = True
                    raise
                return outputs

            yield run
            ask(WorkerServer.unload)

    def untaken_branches(self, feeds: Sequence[Mapping[str, Any]]) -> list[str]:
        return self.pool.started(self.engine).ask(WorkerServer.untaken_branches, self.file, feeds, self.folder)


@dataclass(frozen=True)
class LiveSource:
    """With `lent`, the caller has borrowed the chain's model already."""

    chain: Chain
    lent: bool = False

    def traits(self) -> Traits:
        return Traits(self.chain.steps[0].converter.precision(self.chain.model))

    @contextlib.contextmanager
    def running(self, perturb: Perturbation | None = None, as_usual: bool = False) -> Iterator[Run]:
        chain = self.chain
        assert chain.example is not None
        arrays = chain.example.arrays
        with contextlib.ExitStack() as stack:
            for context in () if self.lent else (quietly(), chain.borrow()):
                stack.enter_context(context)
            if perturb:
                chain = replace(chain, model=chain.steps[0].converter.perturbed(chain.model, perturb))
            yield lambda values: dict(chain.evaluate(arrays | dict(values)))

    def untaken_branches(self, feeds: Sequence[Mapping[str, Any]]) -> list[str]:
        return []


def source_of(model: Variant, context: Context) -> Source:
    """A model in memory that its engine can't load is run as it is, since its conversion is part of what is checked."""
    staging, file = context.cache.staging, context.cache.file(model)
    if staging.lives(model.model) and not staging.loads_as_given(model.engine, model.model):
        return LiveSource(staging.chain_as_given(model.model))
    return FileSource(context.pool, model.engine, file, context.folder)
