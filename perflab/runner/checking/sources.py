"""Where a reference's outputs come from: a file in a worker, or a model in the user's process."""

import contextlib
import functools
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
from perflab.graph.passes.digest import value_digest
from perflab.models.memo import Memo
from perflab.models.variants import Variant
from perflab.runner.context import Context
from perflab.workers.worker import WorkerError

Run = Callable[[Mapping[str, Any]], Outputs]
_MOST_REPLAYED_BYTES = 64_000_000


class Runnable(Protocol):
    def running(
        self, perturb: Perturbation | None = None, as_usual: bool = False
    ) -> contextlib.AbstractContextManager[Run]:
        """A function that runs the model: with optimisation off, unless `as_usual`, and perturbed if that is asked."""


class Source(Runnable, Protocol):
    def traits(self) -> Traits: ...

    def untaken_branches(self, feeds: Sequence[Mapping[str, Any]]) -> list[str]: ...


@dataclass
class FileSource:
    """It uses the engine's spare worker until `racing` is set, and from then on one that ends with each job."""

    pool: EnginePool
    engine: Engine
    file: Path
    folder: Path
    memo: Memo
    racing: bool = False

    def traits(self) -> Traits:
        return self.memo.of("traits").value(lambda: self.pool.started(self.engine).ask(WorkerServer.traits, self.file))

    @contextlib.contextmanager
    def running(self, perturb: Perturbation | None = None, as_usual: bool = False) -> Iterator[Run]:
        memo = self.memo.of("loads", perturb, as_usual)
        with contextlib.ExitStack() as stack:
            loaded = functools.cache(lambda: stack.enter_context(self._loaded(perturb, as_usual)))
            memo.value(lambda: bool(loaded()))
            replay = _Replay(memo, loaded)
            yield replay
            replay.keep()

    @contextlib.contextmanager
    def _loaded(self, perturb: Perturbation | None, as_usual: bool) -> Iterator[Run]:
        with contextlib.ExitStack() as stack:
            own = stack.enter_context(self.pool.fresh(self.engine)) if self.racing else None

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
        return self.memo.of("branches", feeds).value(
            lambda: self.pool.started(self.engine).ask(WorkerServer.untaken_branches, self.file, feeds, self.folder)
        )


class _Replay:
    """Answers as an earlier session did, for as long as it is asked the same things in the same order.

    The order counts, since a model is shown to be random by its second answer to one input. A session in which the
    model refused an input, or failed, is kept only up to there, and a long one up to a size.
    """

    def __init__(self, memo: Memo, loaded: Callable[[], Run]) -> None:
        self._memo, self._loaded = memo, loaded
        self._asked: list[Mapping[str, Any]] = []
        self._answers: list[tuple[str, Outputs]] = []
        self._bytes = 0
        self._live, self._whole = memo.keeper is None, memo.keeper is not None

    def __call__(self, values: Mapping[str, Any]) -> Outputs:
        digest, number = value_digest(dict(values)) if self._whole else "", len(self._asked)
        if not self._live:
            if not number:
                self._memo = self._memo.of("outputs", digest)
                self._answers = kept.value if (kept := self._memo.get()) else []
            if [each for each, _ in self._answers[number : number + 1]] == [digest]:
                self._asked.append(values)
                self._count(values, self._answers[number][1])
                return self._answers[number][1]
            self._live = True
            del self._answers[number:]
            for earlier in self._asked:
                self._loaded()(earlier)
        whole, self._whole = self._whole, False
        outputs = self._loaded()(values)
        self._answers += [(digest, outputs)] * whole
        self._whole = whole and self._count(values, outputs) < _MOST_REPLAYED_BYTES
        return outputs

    def _count(self, *sides: Mapping[str, Any]) -> int:
        self._bytes += sum(getattr(value, "nbytes", 0) for side in sides for value in side.values())
        return self._bytes

    def keep(self) -> None:
        if self._live and self._answers:
            self._memo.put(self._answers)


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


def source_of(model: Variant, context: Context, is_users_data: bool) -> Source:
    """A model in memory that its engine can't load is run as it is, since its conversion is part of what is checked."""
    staging, file = context.cache.staging, context.cache.file(model)
    if staging.lives(model.model) and not staging.loads_as_given(model.engine, model.model):
        return LiveSource(staging.chain_as_given(model.model))
    return file_source(model.engine, file, context, is_users_data)


def file_source(engine: Engine, file: Path, context: Context, is_users_data: bool) -> FileSource:
    """`is_users_data` says that any of the inputs are the user's own."""
    memo = context.cache.memo(file, engine).of("reference", private=is_users_data)
    return FileSource(context.pool, engine, file, context.folder, memo)
