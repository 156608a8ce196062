"""The untimed work around a race: staging models, and asking an engine about them in a spare worker."""

import contextlib
import math
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from perflab.core import checks
from perflab.core.environment import version_key
from perflab.core.errors import PerflabError
from perflab.core.interrupts import defers_interrupts
from perflab.core.progress import Progress
from perflab.core.temporary import temporary_folder
from perflab.engines.onnxruntime.builds import warn_of_clash
from perflab.engines.protocol import Engine, ExecutedGraph, InputSpec, Settings
from perflab.engines.server import WorkerServer
from perflab.graph.accounts import PipelineReport
from perflab.graph.passes.catalogue import PLAN, catalogue
from perflab.models.rewriting import Rewriter, rewriting_of
from perflab.models.staging import Staging
from perflab.models.variants import Variant
from perflab.workers.home import at_home
from perflab.workers.interpreter import Interpreter
from perflab.workers.worker import Worker

P = ParamSpec("P")
T = TypeVar("T")
_Key = tuple[Path, tuple[str, ...]]
_REWRITING, _READING = "perflab's passes", "reading files"


class OutOfTimeError(Exception):
    """A wait for a worker went past the workshop's deadline."""


class Workshop:
    def __init__(self, folder: Path, timeout: float, progress: Progress) -> None:
        self.deadline = math.inf
        self.folder = folder
        self.timeout = timeout
        self.progress = progress
        self.versions: dict[str, str] = {}
        self.staging = Staging(folder, progress, self.spawn)
        self._spawned: list[Worker] = []
        self._workers: dict[str, Worker] = {}
        self._rewritten: dict[_Key, tuple[Path, PipelineReport] | PerflabError] = {}
        self._rewriting: tuple[_Key, Path, Callable[[], PipelineReport]] | None = None
        self._inputs: dict[Path, list[InputSpec]] = {}
        self._graphs: dict[str, ExecutedGraph] = {}

    def file(self, variant: Variant) -> Path:
        """What the engine is to load: the variant's model, after those of perflab's passes that it has on."""
        source = self.source(variant)
        if not variant.passes:
            return source
        in_place = rewriting_of(variant.engine, source, variant.passes).in_place
        return self.rewritten(variant)[0] if in_place or variant.passes != (PLAN,) else source

    def rewritten(self, variant: Variant) -> tuple[Path, PipelineReport]:
        if (key := (self.source(variant), variant.passes)) not in self._rewritten:
            self.progress.show(0, f"running the passes of {variant.name}")
            self.rewrite_ahead(variant)
            self._collect()
        if isinstance(outcome := self._rewritten[key], PerflabError):
            raise outcome
        return outcome

    def rewrite_ahead(self, variant: Variant) -> None:
        """Start on the variant's passes, and go on with other work meanwhile."""
        source, names = key = self.source(variant), variant.passes
        if key in self._rewritten or (self._rewriting and self._rewriting[0] == key):
            return
        self._collect()
        suffix, specs = rewriting_of(variant.engine, source, names).suffix, catalogue()
        target = Path(tempfile.mkdtemp(dir=self.folder), f"model{suffix}")
        # Importing the passes takes longer than most rewrites, so one worker does them all.
        rewriter = Rewriter(self._spare(_REWRITING)[0], variant.engine, source, self.folder)
        finish = rewriter.begin([specs[name] for name in names], target, variant.settings.shapes)
        self._rewriting = key, target, finish

    def _collect(self) -> None:
        if self._rewriting:
            (key, target, finish), self._rewriting = self._rewriting, None
            try:
                self._rewritten[key] = target, finish()
            except PerflabError as error:
                self._rewritten[key] = error

    def source(self, variant: Variant) -> Path:
        """The variant's model as a file that its engine can load. Variants of one model get the same one."""
        return self.staging.file(variant.engine, variant.model)

    def inputs(self, variant: Variant) -> list[InputSpec]:
        if (source := self.source(variant)) not in self._inputs:
            self._inputs[source] = self.ask_for(variant, WorkerServer.inputs, source)
        return self._inputs[source]

    def check(self, variant: Variant) -> None:
        """Refuse what would be ignored of the variant's settings."""
        source = self.source(variant)
        if variant.passes:
            rewriting_of(variant.engine, source, variant.passes)
        staging, model = self.staging, variant.model
        if variant.python and staging.lives(model) and staging.loads_as_given(variant.engine, model):
            variant.python.require_same_bytecode("A model in memory")
        self.ask_for(variant, WorkerServer.check, variant.settings, source)

    def ask(
        self, engine: Engine, method: Callable[Concatenate[WorkerServer, P], T], *args: P.args, **keywords: P.kwargs
    ) -> T:
        """Ask the engine's spare worker, which is replaced if an earlier question killed it."""
        return self._started(engine, None).ask(method, *args, **keywords)

    def ask_for(
        self, variant: Variant, method: Callable[Concatenate[WorkerServer, P], T], *args: P.args, **keywords: P.kwargs
    ) -> T:
        """As `ask`, in the variant's own environment. There only the engine and NumPy are sure to be found."""
        return self._started(variant.engine, variant.python).ask(method, *args, **keywords)

    def read(
        self, variant: Variant, method: Callable[Concatenate[WorkerServer, P], T], *args: P.args, **keywords: P.kwargs
    ) -> T:
        """For work on the variant's files that needs perflab's packages, and not the engine, which may be elsewhere."""
        worker = self._spare(_READING)[0] if variant.python else self._started(variant.engine, None)
        return worker.ask(method, *args, **keywords)

    def version_of(self, variant: Variant) -> str:
        self._started(variant.engine, variant.python)
        return self.versions[variant.version_key]

    def _started(self, engine: Engine, python: Interpreter | None) -> Worker:
        worker, fresh = self._spare(repr((engine.name, engine.libraries, python)), python)
        try:
            if fresh and python:
                versions = worker.ask(WorkerServer.start_as_guest, engine, python.label)
                self.versions |= {version_key(name, python.label): each for name, each in versions.items()}
            elif fresh:
                self.versions[engine.name] = worker.ask(WorkerServer.start, engine)
        except PerflabError:
            worker.close()
            raise
        return worker

    def _answer(self, function: str, arguments: tuple[object, ...]) -> object:
        # It may be asked during a race, while the spare workers are suspended.
        (worker := self._spare(_READING)[0]).resume()
        return worker.ask(_call, function, arguments)

    def _spare(self, job: str, python: Interpreter | None = None) -> tuple[Worker, bool]:
        """The worker for a job, and whether it is a new one."""
        if (worker := self._workers.get(job)) and worker.alive:
            return worker, False
        if worker:
            worker.close()
        self._workers[job] = self.spawn(python)
        return self._workers[job], True

    @defers_interrupts
    def spawn(self, python: Interpreter | None = None) -> Worker:
        """A fresh worker, for the caller to close."""
        worker = Worker(self.timeout, self._tick, python, self._answer)
        self._spawned = [*(each for each in self._spawned if not each.closed), worker]
        return worker

    def close(self) -> None:
        """End every worker, even one that an interrupt took out of its caller's hands."""
        for worker in self._spawned:
            worker.close()

    @contextlib.contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Give up on the block when the time is over."""
        self.deadline = time.monotonic() + seconds
        try:
            yield
        except OutOfTimeError:
            # One of them may owe an answer.
            self.shut_down()
        finally:
            self.deadline = math.inf

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """Keep the spare workers off the CPU during a race, where they will be needed again."""
        for worker in self._workers.values():
            worker.suspend()
        try:
            yield
        finally:
            for worker in self._workers.values():
                worker.resume()

    def _tick(self) -> None:
        self.progress.tick()
        if time.monotonic() > self.deadline:
            raise OutOfTimeError

    def graph(self, variant: Variant, thorough: bool = False) -> ExecutedGraph:
        """What the engine would execute for this variant."""
        key = repr((graph_key(variant, self.file(variant)), thorough))
        if key not in self._graphs:
            self.progress.show(0, f"reading the graph of {variant.name}")
            arguments = self.file(variant), variant.settings, self.folder, thorough
            self._graphs[key] = self.ask_for(variant, WorkerServer.inspect, *arguments)
        return self._graphs[key]

    def shut_down(self) -> None:
        """End the spare workers, so that they hold no memory or CPU during a race."""
        self._rewriting = None
        while self._workers:
            self._workers.popitem()[1].close()


def _call(host: WorkerServer, function: str, arguments: tuple[object, ...]) -> Any:
    return at_home(function, *arguments)


def graph_key(variant: Variant, file: Path) -> tuple[str, Path, Settings]:
    """All that can shape the executed graph: everything but the thread count."""
    given = variant.settings
    return variant.version_key, file, Settings(given.on, given.off, None, given.level, given.options)


@contextlib.contextmanager
def open_workshop(title: str, timeout: float) -> Iterator[Workshop]:
    timeout = checks.positive("timeout", timeout)
    if title != "doctor":
        warn_of_clash()
    with (
        temporary_folder() as folder,
        Progress(title) as progress,
    ):
        workshop = Workshop(folder, timeout, progress)
        try:
            yield workshop
        finally:
            workshop.close()
