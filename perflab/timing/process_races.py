"""Racing worker processes. Each has its own luck, so a race is several process runs, each with fresh workers."""

import contextlib
import math
import random
import time
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from perflab.timing.intervals import FINAL_ALPHA, Looks, is_settled, judge, reach
from perflab.timing.measurements import Measurements, Turn
from perflab.timing.rounds import orders
from perflab.timing.turns import Timing

FEWEST_RUNS = 3
_BUDGET_PER_RUN_S = 1.5

# Takes the turn of the round with this number, and gives a timing for each phase; or None, having recorded a failure.
Sampler = Callable[[int], Sequence[Timing] | None]
_MOST_RUNS = 60
_LEAST_TURNS_S = 0.02
# A process's luck weighs more than the noise of its calls, so more process runs are worth more than longer ones.
_MEASURING_PER_LOADING = 0.5
# Among many variants, a process run is for the few that may yet turn out to differ notably.
_MANY, _FEW, _NOTABLE, _LIKELY = 6, 4, 0.05, 0.2
# Where a variant's own figures decide how many runs it gets, its interval misses a little more often than it says.
_ALPHA_AFTER_CHOOSING = 0.75 * FINAL_ALPHA


class GroupStarter(Protocol):
    def __call__(self, names: list[str]) -> Generator[dict[str, Sampler], None, None]:
        """Start a fresh worker for each name, and yield those that are loaded together: all, or one by one.

        A group's workers are ended when the generator goes on or is closed.
        """


def run_count(budget: float) -> int:
    return FEWEST_RUNS + int(budget / _BUDGET_PER_RUN_S + 0.5)


@dataclass
class ProcessRace:
    measurements: Measurements
    group: GroupStarter
    budget: float
    margin: float
    report: Callable[[float, str], None] = lambda done, doing: None
    clock: Callable[[], float] = time.perf_counter
    rng: random.Random = field(default_factory=random.Random)

    def run(self) -> None:
        measurements, process_runs = self.measurements, run_count(self.budget)
        looks = Looks(FEWEST_RUNS, process_runs)
        for process_run, order in zip(range(process_runs), orders(measurements.variants, self.rng), strict=False):
            names = [name for name in order if name not in measurements.failures]
            if not names or (process_run >= FEWEST_RUNS and measurements.spent_s >= self.budget):
                return
            if looks.due(process_run) and measurements.stop_if_settled(looks.alpha, self.margin):
                return
            share = (self.budget - measurements.spent_s) / (process_runs - process_run) / len(names)
            self.report(process_run / process_runs, f"process run {process_run + 1} of {process_runs}, loading")
            with contextlib.closing(self.group(names)) as groups:
                for samplers in groups:
                    for sampled_s in sample_rounds(measurements, process_run, samplers, self.clock, self.rng):
                        if sampled_s >= share * len(samplers):
                            break
                        self.report(
                            process_run / process_runs, f"process run {process_run + 1} of {process_runs}, measuring"
                        )


def sample_rounds(
    measurements: Measurements,
    process_run: int,
    samplers: dict[str, Sampler],
    clock: Callable[[], float],
    rng: random.Random,
) -> Iterator[float]:
    """Yield the seconds played after each round, while anyone is left. The caller may take samplers out meanwhile."""
    before, began = measurements.spent_s, clock()
    first = measurements.turns[-1].round + 1 if measurements.turns else 0
    for round, order in enumerate(orders(list(samplers), rng), first):
        for name in order:
            start = before + clock() - began
            if name in samplers and name not in measurements.failures:
                for times, cpu_s, case, phase in samplers[name](round) or ():
                    measurements.record(Turn(name, process_run, round, start, times, 1, cpu_s, case, phase))
        measurements.spent_s = before + clock() - began
        if measurements.failures.keys() >= samplers.keys():
            return
        yield measurements.spent_s - before


@dataclass
class DeadlineRace:
    """`seconds` counts the loading too, but the fewest process runs are always made. `brief` ones get only those."""

    measurements: Measurements
    group: GroupStarter
    seconds: float
    margin: float
    report: Callable[[float, str], None] = lambda done, doing: None
    brief: Collection[str] = ()
    clock: Callable[[], float] = time.perf_counter
    rng: random.Random = field(default_factory=random.Random)

    def run(self) -> None:
        measurements, looks = self.measurements, Looks(FEWEST_RUNS, _MOST_RUNS)
        self._looks, self._fewest = (
            looks,
            2 if measurements.alike and len(measurements.variants) > _MANY else FEWEST_RUNS,
        )
        self._end = self.clock() + self.seconds
        loading_s = 0.0
        for process_run in range(_MOST_RUNS):
            if looks.due(process_run):
                self._retire(looks.alpha)
            names = self._names(process_run)
            if not names:
                measurements.ended = "clear" if measurements.retired else measurements.ended
                return
            needed_s = (1 + _MEASURING_PER_LOADING) * loading_s * len(names)
            if process_run >= self._fewest and self.clock() + needed_s > self._end:
                return
            began, spent = self.clock(), measurements.spent_s
            self._process_run(process_run, self.rng.sample(names, len(names)))
            loading_s = (self.clock() - began - (measurements.spent_s - spent)) / len(names)

    def _names(self, process_run: int) -> list[str]:
        """Those that are still in doubt, and their bases."""
        measurements = self.measurements
        if process_run < self._fewest:
            return measurements.running
        doubtful = [
            name
            for name in measurements.variants[1:]
            if name not in (*measurements.retired, *self.brief)
            and not {name, measurements.base_of(name)} & measurements.failures.keys()
        ]
        chosen = self._most_pressing(doubtful) if len(doubtful) > _FEW else doubtful
        if len(chosen) < len(doubtful):
            measurements.alpha = _ALPHA_AFTER_CHOOSING
        return list(dict.fromkeys([*map(measurements.base_of, chosen), *chosen]))

    def _most_pressing(self, names: list[str]) -> list[str]:
        """Those without a verdict whose difference could be largest; or all, once none could be notable."""
        steady = self.measurements.steady()
        unclear = [name for name in names if judge(steady.ratio(name, self._looks.alpha), self.margin) == "unclear"]
        ratios = {name: steady.likely_ratio(name, _LIKELY) for name in unclear}
        sizes = {name: abs(math.log(ratio.value)) + reach(ratio) for name, ratio in ratios.items()}
        notable = sorted((name for name in unclear if not sizes[name] < _NOTABLE), key=lambda name: -sizes[name])
        return notable[:_FEW] or names

    def _retire(self, alpha: float) -> None:
        measurements, steady = self.measurements, self.measurements.steady()
        for name in measurements.variants[1:]:
            if name not in measurements.retired and is_settled(steady.ratio(name, alpha), self.margin):
                measurements.retired[name] = alpha

    def _process_run(self, process_run: int, names: list[str]) -> None:
        self._report(process_run, "loading")
        began = self.clock()
        with contextlib.closing(self.group(names)) as groups:
            for samplers in groups:
                loading_s, runs_owed = self.clock() - began, max(1, self._fewest - process_run)
                left_s = (self._end - self.clock() - loading_s * (runs_owed - 1)) / runs_owed
                most_s = left_s * len(samplers) / len(names)
                seconds = max(_LEAST_TURNS_S * len(samplers), min(loading_s * _MEASURING_PER_LOADING, most_s))
                for sampled_s in sample_rounds(self.measurements, process_run, samplers, self.clock, self.rng):
                    if sampled_s >= seconds and (
                        sampled_s >= most_s or not self.measurements.lacks_calls(samplers, process_run)
                    ):
                        break
                    self._report(process_run, "measuring")
                began = self.clock()

    def _report(self, process_run: int, doing: str) -> None:
        left = max(0.0, self._end - self.clock())
        self.report(1 - left / self.seconds if left else 1, f"process run {process_run + 1}, {doing}")
