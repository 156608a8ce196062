"""Starting, feeding and suspending the workers of one process run."""

import contextlib
import functools
import math
import random
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from perflab.accuracy.comparison import Comparison
from perflab.core.errors import PerflabError
from perflab.core.machine import MEMORY_HEADROOM, allowed_cores, free_memory
from perflab.core.stamps import stamp
from perflab.engines.protocol import Engine
from perflab.engines.server import Loaded, WorkerServer
from perflab.models.variants import Variant
from perflab.runner.checking.reference import Answers, Reference
from perflab.timing.measurements import Failure, Measurements
from perflab.timing.process_races import Sampler
from perflab.timing.turns import Timing
from perflab.workers.interpreter import Interpreter
from perflab.workers.worker import Worker, WorkerError
from perflab.workloads.inputs.feed import Feed
from perflab.workloads.traffic import Traffic
from perflab.workloads.workload import Workload, start_workload

# Beyond this a cold start is a small part of a call, and warming would halve the rounds and spread each pair out.
_WORTH_REWARMING_S = 0.03
# Loads are timed again after this many process runs.
_RETIMED = 6


@dataclass(eq=False)
class PreparedVariant:
    """A variant that is ready to race, and what its workers reported: one figure a worker."""

    variant: Variant
    file: Path
    feed: Feed
    is_other_graph: bool = False
    is_coarser: bool = False
    digest: str | None = None
    threads: int | None = None
    comparison: Comparison | None = None
    load_s: list[float] = field(default_factory=list)
    first_s: list[float] = field(default_factory=list)
    peak_bytes: list[int] = field(default_factory=list)
    figures: list[dict[str, float]] = field(default_factory=list)
    notes: Sequence[str] = ()
    log: str = ""

    def answers(self, reference: Reference, worker: Worker, only: Sequence[int] = ()) -> Answers:
        """From a worker that has loaded it."""
        return reference.ask(
            lambda values: worker.ask(WorkerServer.outputs, values), self.feed.values, not self.is_other_graph, only
        )

    @property
    def file_bytes(self) -> int:
        """0 for a file that was deleted meanwhile. Its next load then fails, with the cause."""
        return found[1] if (found := stamp(self.file)) else 0

    @property
    def is_wrong(self) -> bool:
        return self.comparison is not None and self.comparison.differs


@dataclass
class WorkerGroup:
    """`ask` takes a member's outputs, and `judge` makes a comparison of them, once for each member.

    `workload` gives what is timed of a member. `traffic`, if there is any, deals the requests of each turn.
    Once each has `timed_loads` load times, models load side by side, which is quicker but times nothing.
    """

    members: dict[str, PreparedVariant]
    measurements: Measurements
    spawn: Callable[[Engine, Interpreter | None], Worker]
    workload: Callable[[PreparedVariant], Workload]
    ask: Callable[[PreparedVariant, Worker], Answers] | None
    judge: Callable[[PreparedVariant, Answers], Comparison]
    traffic: Traffic | None = None
    timed_loads: float = math.inf
    may_share_a_core: bool = False
    took_turns: bool = False
    _quickest_s: float = math.inf

    def __call__(self, names: list[str]) -> Generator[dict[str, Sampler], None, None]:
        if self.traffic:
            self.traffic.begin_process_run()
        if not self.took_turns:
            yield from self._group(names)
        if self.took_turns:
            for name in names:
                if name not in self.measurements.failures:
                    yield from self._group([name])

    def _group(self, names: list[str]) -> Generator[dict[str, Sampler], None, None]:
        """Yield the variants loaded together, unless memory runs short on the way."""
        with contextlib.ExitStack() as stack:
            variants = [self.members[name].variant for name in names]
            workers = {
                name: stack.enter_context(self.spawn(each.engine, each.python))
                for name, each in zip(names, variants, strict=True)
            }
            # Workers import side by side. Models load one at a time, because that is measured.
            for name, worker in workers.items():
                worker.send(WorkerServer.start, self.members[name].variant.engine)
            for name, worker in workers.items():
                self._attempt(name, worker.receive)
            samplers: dict[str, Sampler] = {}
            loaded = self._load_together(workers)
            for name, worker in workers.items():
                if samplers and not loaded and free_memory() < MEMORY_HEADROOM * self._expected_bytes(name):
                    self.took_turns = True
                    return
                if name not in self.measurements.failures and self._load(self.members[name], worker, loaded.get(name)):
                    samplers[name] = functools.partial(
                        self._turn, name, worker, self.workload(self.members[name]).cases
                    )
            # Cores differ in pace from moment to moment, so rivals that need only one each are given the same.
            if self.may_share_a_core and len(samplers) > 1 and {self.members[name].threads for name in samplers} == {1}:
                core = random.Random().choice(allowed_cores())
                for name in samplers:
                    workers[name].pin(core)
            if samplers:
                yield samplers
            for name in samplers.keys() - self.measurements.failures.keys():
                workers[name].resume()
                if peak := self._attempt(name, functools.partial(workers[name].ask, WorkerServer.peak_memory)):
                    self.members[name].peak_bytes[-1] = peak
                    if figures := self._attempt(name, functools.partial(workers[name].ask, WorkerServer.figures)):
                        self.members[name].figures.append(figures)
                    self._check(self.members[name], workers[name])

    def _load_together(self, workers: dict[str, Worker]) -> dict[str, Loaded]:
        members = {name: self.members[name] for name in workers if name not in self.measurements.failures}
        if any(len(each.load_s) < self.timed_loads + len(each.peak_bytes) // _RETIMED for each in members.values()):
            return {}
        if free_memory() < MEMORY_HEADROOM * sum(map(self._expected_bytes, members)):
            return {}
        for name, prepared in members.items():
            workers[name].send(WorkerServer.load, prepared.file, prepared.variant.settings)
        return {name: self._attempt(name, workers[name].receive) for name in members}

    def _load(self, prepared: PreparedVariant, worker: Worker, early: Loaded | None) -> bool:
        def prepare() -> bool:
            loaded = early or worker.ask(WorkerServer.load, prepared.file, prepared.variant.settings)
            try:
                prepared.first_s.append(worker.call(start_workload, self.workload(prepared)))
            except WorkerError:
                raise
            except PerflabError as error:
                # After a reference run, the inputs are known to be good.
                raise PerflabError(str(error) if self.ask else prepared.feed.explain(error)) from None
            prepared.threads, prepared.notes = loaded.threads or None, loaded.notes
            prepared.load_s += [] if early else [loaded.load_s]
            prepared.peak_bytes.append(worker.ask(WorkerServer.peak_memory))
            return True

        # Run on a mix's samples now, the worker would have seen all their shapes before it was timed.
        name, is_mix = prepared.variant.name, self.measurements.load.mix
        ready = self._attempt(name, prepare) and (is_mix or self._check(prepared, worker))
        prepared.log = worker.log()
        if not ready:
            worker.close()
            return False
        worker.suspend()
        return True

    def _check(self, prepared: PreparedVariant, worker: Worker) -> bool:
        """Says whether it still runs."""
        if self.ask is None or prepared.comparison is not None:
            return True
        if (answers := self._attempt(prepared.variant.name, functools.partial(self.ask, prepared, worker))) is None:
            return False
        worker.suspend()
        prepared.comparison = self.judge(prepared, answers)
        return True

    def _turn(self, name: str, worker: Worker, cases: int, round: int) -> list[Timing] | None:
        case = self.traffic.requests(name, self.members[name].feed.values) if self.traffic else round % cases
        worker.resume()
        # One choice for all, so that rivals are treated alike.
        rewarm = not _WORTH_REWARMING_S < self._quickest_s < math.inf
        timings: list[Timing] | None = self._attempt(name, lambda: worker.ask(Workload.turn, case, rewarm))
        worker.suspend()
        if self.traffic and timings:
            self.traffic.served(name, timings[0])
        self._quickest_s = min([self._quickest_s, *(seconds for each in timings or () for seconds in each.times)])
        return timings

    def _attempt(self, name: str, step: Callable[[], Any]) -> Any:
        """The step's value; or None, after making its failure the variant's."""
        try:
            return step()
        except PerflabError as error:
            self.measurements.failures[name] = Failure(str(error), getattr(error, "log", ""))
            return None

    def _expected_bytes(self, name: str) -> int:
        """The variant's own peak or, before it has been loaded once, its rivals' scaled by file size."""
        prepared = self.members[name]
        size = prepared.file_bytes
        guesses = [
            max(other.peak_bytes) + 2 * max(0, size - other.file_bytes)
            for other in self.members.values()
            if other.peak_bytes
        ]
        return max(prepared.peak_bytes or guesses or [3 * size])
