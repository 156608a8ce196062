"""Racing worker processes. Each has its own luck, so the race is run in process runs, with fresh workers in each."""

import contextlib
import random
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from perflab.timing.measurements import Measurements, Turn
from perflab.timing.rounds import orders
from perflab.timing.turns import Timing
from perflab.timing.verdicts import Looks

FEWEST_RUNS = 3
_BUDGET_PER_RUN_S = 1.5

# Takes the turn of the round with this number, and gives a timing for each phase; or None, having recorded a failure.
Sampler = Callable[[int], Sequence[Timing] | None]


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
            self.report(process_run / process_runs, f"heat {process_run + 1} of {process_runs}, loading")
            with contextlib.closing(self.group(names)) as groups:
                for samplers in groups:
                    for sampled_s in sample_rounds(measurements, process_run, samplers, self.clock, self.rng):
                        if sampled_s >= share * len(samplers):
                            break
                        self.report(process_run / process_runs, f"heat {process_run + 1} of {process_runs}, measuring")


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
