"""Racing code in this process: short turns, in rounds, in random order."""

import asyncio
import contextlib
import itertools
import random
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from perflab.core.awaiting import allow_interrupt, as_raised, settle
from perflab.core.errors import summarise
from perflab.core.paths import short_path
from perflab.core.settings import users_settings
from perflab.timing.benchmarks import Benchmark, Loop, repeats
from perflab.timing.caveats import Caveat, Caveats, Values
from perflab.timing.intervals import Looks
from perflab.timing.measurements import Failure, Measurements, Turn
from perflab.timing.output import RepeatedOutput
from perflab.timing.turns import Sync, synchroniser

# Long enough that the timer is under 0.1% of a sample; short enough that most samples are never interrupted.
_SAMPLE_S = 5e-4
_SAMPLE_PER_OVERHEAD = 1000
_LONGEST_SAMPLE_S = 0.02
_LARGEST_BATCH = 1 << 20
_COPIES = 64
_FEWEST_ROUNDS = 3
_FEWEST_ROUNDS_TO_STOP = 12
_FIRST_LOOK_S = 0.25


def orders(names: list[str], rng: random.Random) -> Iterator[list[str]]:
    """A fresh random order for each round. The second mirrors the first, so the shortest race sees both."""
    first = rng.sample(names, len(names))
    yield first
    yield first[::-1]
    while True:
        yield rng.sample(names, len(names))


@dataclass
class _Runner:
    loops: Iterator[Loop]
    awaited: bool
    batch: int = 1


@dataclass
class CodeRace:
    """`measurements` fills as `run` goes, so an interrupt leaves what was measured."""

    benchmarks: dict[str, Benchmark]
    budget: float
    margin: float
    sync: Sync | None = None
    report: Callable[[float, str], None] = lambda done, doing: None
    clock: Callable[[], float] = time.perf_counter
    cpu_clock: Callable[[], float] = time.process_time
    rng: random.Random = field(default_factory=random.Random)

    def __post_init__(self) -> None:
        self.measurements = Measurements(list(self.benchmarks), by_process=False)
        self.values, self._caveats, self.output = Values(), Caveats(), RepeatedOutput()
        self._runners: dict[str, _Runner] = {}
        self._wait = synchroniser(self.sync)

    async def run(self) -> None:
        with contextlib.closing(self.output):
            await self._run()

    async def _run(self) -> None:
        for name, benchmark in self.benchmarks.items():
            self.report(0, f"first call of {name}")
            try:
                self.values.add(name, await self._watched_first_call(name, benchmark), name == [*self.benchmarks][-1])
            except (Exception, SystemExit) as error:
                self._fail(name, error)
        self.values.release()
        if not self.measurements.running:
            return
        with self.output.left_out():
            overhead = min(self._time(lambda items: None, 1) for _ in range(5))
        self._sample_s = min(max(_SAMPLE_S, overhead * _SAMPLE_PER_OVERHEAD), _LONGEST_SAMPLE_S)
        await self._size_batches()
        await self._play()

    def caveats(self, median_s: dict[str, float]) -> list[Caveat]:
        awaited = any(runner.awaited for runner in self._runners.values())
        if len(self.benchmarks) == 1:
            return []
        # Looking for a cache calls the code again.
        with contextlib.closing(self.output), self.output.left_out():
            return self._caveats.found(self.measurements.first_s, median_s, awaited)

    async def _watched_first_call(self, name: str, benchmark: Benchmark) -> object:
        with users_settings():
            once = benchmark.prepare()
        if len(self.benchmarks) == 1:
            with self.output.shown(), users_settings():
                return await self._first_call(name, benchmark, once)
        with self._caveats.first_call(name, once), self.output.shown(), users_settings():
            value = await self._first_call(name, benchmark, once)
        self._caveats.returned(name, value)
        return value

    async def _first_call(self, name: str, benchmark: Benchmark, once: Callable[[], Any]) -> object:
        self._wait()
        began = self.clock()
        value = once()
        elapsed = self.clock() - began
        awaited = benchmark.needs_await(value)
        if awaited and asyncio.isfuture(value):
            # Such as asyncio.gather's. It is bound to whichever loop was current, so the call is made again in ours.
            value.cancel()
            value, elapsed = _call_and_await(once), 0.0
        if awaited:
            value, waited = await settle(self._time_awaitable(value))
            elapsed += waited
        # The call may have been the first to use a device.
        self._wait = synchroniser(self.sync)
        began = self.clock()
        self._wait()
        self.measurements.first_s[name] = elapsed + self.clock() - began
        copies = itertools.cycle(benchmark.loop(awaited) for _ in range(_COPIES))
        self._runners[name] = _Runner(copies, awaited)
        return value

    async def _size_batches(self) -> None:
        for name in self.measurements.running:
            # After a slow first call the rounds themselves show whether later ones are quick.
            while self.measurements.first_s[name] < _LONGEST_SAMPLE_S and (taken := await self._take(name)):
                if not self._grow(self._runners[name], taken[0]):
                    break
        # Rivals of about one speed get one size, or the cost of switching would weigh on them unequally.
        runners = [self._runners[name] for name in self.measurements.running]
        for runner in runners[1:]:
            if runners[0].batch / 2 <= runner.batch <= runners[0].batch * 2:
                runner.batch = runners[0].batch

    async def _play(self) -> None:
        measurements = self.measurements
        looks = Looks(min(_FIRST_LOOK_S, self.budget / 4), self.budget)
        began = self.clock()
        for round, order in enumerate(orders(measurements.running, self.rng)):
            for name in order:
                self.report((self.clock() - began) / self.budget, "measuring")
                start = self.clock() - began
                if name not in measurements.failures and (taken := await self._take(name)):
                    runner, (elapsed, cpu) = self._runners[name], taken
                    times = (elapsed / runner.batch,)
                    measurements.turns.append(Turn(name, 0, round, start, times, runner.batch, cpu / runner.batch))
                    # Code that has warmed up a lot has outgrown its batch.
                    self._grow(runner, elapsed, slack=8)
            measurements.spent_s = self.clock() - began
            if not measurements.running or (measurements.spent_s >= self.budget and round + 1 >= _FEWEST_ROUNDS):
                return
            may_stop = looks.due(measurements.spent_s) and round + 1 >= _FEWEST_ROUNDS_TO_STOP
            if may_stop and measurements.stop_if_settled(looks.alpha, self.margin):
                return
            await allow_interrupt()

    def _grow(self, runner: _Runner, elapsed: float, slack: float = 1) -> bool:
        if elapsed * slack >= self._sample_s or runner.batch >= _LARGEST_BATCH:
            return False
        runner.batch *= 2
        return True

    async def _take(self, name: str) -> tuple[float, float] | None:
        """The wall and CPU seconds of one batch, or None if it raised."""
        runner = self._runners[name]
        try:
            loop = next(runner.loops)
            with self._caveats.later_calls(name), self.output.left_out(), users_settings():
                self._wait()
                cpu = self.cpu_clock()
                if runner.awaited:
                    _, elapsed = await settle(self._time_awaitable(loop(repeats(runner.batch))))
                else:
                    elapsed = self._time(loop, runner.batch)
                return elapsed, self.cpu_clock() - cpu
        except (Exception, SystemExit) as error:
            self._fail(name, error)
            return None

    def _time(self, loop: Loop, batch: int) -> float:
        items = repeats(batch)
        began = self.clock()
        loop(items)
        self._wait()
        return self.clock() - began

    async def _time_awaitable(self, awaitable: Any) -> tuple[object, float]:
        began = self.clock()
        value = await awaitable
        self._wait()
        return value, self.clock() - began

    def _fail(self, name: str, error: BaseException) -> None:
        error = as_raised(error)
        self.measurements.failures[name] = Failure(summarise(error), "".join(_users_traceback(error)))


async def _call_and_await(function: Callable[[], Any]) -> object:
    return await function()


def _users_traceback(error: BaseException) -> Iterable[str]:
    shown = traceback.TracebackException.from_exception(error)
    ours = [
        str(frame.f_globals.get("__name__")).startswith(("perflab.", "asyncio."))
        or frame.f_code.co_filename == "<perflab>"
        for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    del shown.stack[: ours.index(False) if False in ours else len(ours)]
    for frame in shown.stack:
        frame.filename = short_path(frame.filename)
    if isinstance(error, SyntaxError) and shown.filename:
        shown.filename = short_path(shown.filename)
    return shown.format(chain=False)
