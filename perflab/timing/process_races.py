"""Racing worker processes. Each has its own luck, so a race is several process runs, each with fresh workers."""

import contextlib
import math
import random
import time
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from perflab.timing.intervals import FINAL_ALPHA, Looks, is_settled, judge, reach
from perflab.timing.measurements import Measurements, Steady, Turn
from perflab.timing.rounds import orders
from perflab.timing.series import SHORTEST_SERIES
from perflab.timing.turns import Timing

FEWEST_RUNS = 3
_BUDGET_PER_RUN_S = 1.5
# Where a process run starts this quickly, even the smallest budget is spread over more of them.
_CHEAP_S, _FEWEST_CHEAP_RUNS = 0.5, 6
_FEWEST_ROUNDS = 3
# In a long race, a process run takes this share of the time so far.
_GROWTH = 0.04
# The 5% is split so that identical variants are called different in under one race in forty. An early look hardly
# ever does that, since it ends a race only for a difference of several times its interval's reach.
_EARLY_ALPHA, _LAST_ALPHA = 0.035, 0.015
# A large difference is settled once it is known to this share of itself, and a lone time to this many margins.
_SHARE_OF_EFFECT, _STEADY_PER_MARGIN = 0.3, 2.5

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
    """The fewest over which a whole budget is spread, however long a start takes."""
    return FEWEST_RUNS + int(budget / _BUDGET_PER_RUN_S + 0.5)


@dataclass
class ProcessRace:
    """`budget` is a ceiling on the seconds of measuring. A row leaves once it is settled, and the rest get its time."""

    measurements: Measurements
    group: GroupStarter
    budget: float
    margin: float
    report: Callable[[float, str], None] = lambda done, doing: None
    clock: Callable[[], float] = time.perf_counter
    rng: random.Random = field(default_factory=random.Random)
    # A row that is still open gets this many process runs, whatever the budget.
    fewest: int = 0

    def run(self) -> None:
        measurements = self.measurements
        measurements.alpha, self._loading_s, self._warm_up = _LAST_ALPHA, math.inf, 0
        self._centres: dict[tuple[str, int], float] = {}
        for process_run, order in enumerate(orders(measurements.variants, self.rng)):
            if process_run >= self._fewest and measurements.spent_s >= self.budget:
                return
            steady = measurements.steady()
            self._warm_up, chosen = steady.warm_up_rounds, self._open_rows(process_run, steady)
            if not chosen:
                measurements.ended = "clear" if measurements.running else measurements.ended
                return
            self._process_run(process_run, [name for name in order if name in chosen])

    @property
    def _fewest(self) -> int:
        return max(self.fewest, _FEWEST_CHEAP_RUNS if self._loading_s < _CHEAP_S else FEWEST_RUNS)

    def _open_rows(self, runs: int, steady: Steady) -> list[str]:
        """Those that are to be in another process run, after `runs` of them."""
        measurements, running = self.measurements, self.measurements.running
        if runs < FEWEST_RUNS or measurements.owes_calls(running):
            return running
        baseline = measurements.variants[0]
        if baseline not in running or len(running) == 1:
            return running if [name for name in running if not self._is_steady(name, runs, steady)] else []
        # Over all counts of runs, these add up to the early looks' share of the error rate.
        alpha = _EARLY_ALPHA * (FEWEST_RUNS - 1) / (runs * (runs - 1))
        others = {turn.phase for turn in measurements.other_phases}
        phases = [steady, *(measurements.of_phase(each).steady() for each in others)]
        for name in (name for name in running[1:] if name not in measurements.retired):
            if name in measurements.twins and self.margin:
                measurements.retired[name] = measurements.alpha
            elif all(is_settled(each.ratio(name, alpha), self.margin, _SHARE_OF_EFFECT) for each in phases):
                measurements.retired[name] = alpha
        rivals = [name for name in running[1:] if name not in measurements.retired]
        return [baseline, *rivals] if rivals else []

    def _is_steady(self, name: str, runs: int, steady: Steady) -> bool:
        """Its time is well known or, where the machine's pace wanders, the last third of the runs hardly moved it."""
        centre, earlier = steady.centre(name, FINAL_ALPHA), self._centres.get((name, 2 * runs // 3), math.nan)
        self._centres[name, runs] = centre.value
        return reach(centre) <= _STEADY_PER_MARGIN * self.margin or abs(math.log(centre.value / earlier)) < self.margin

    def _process_run(self, process_run: int, names: list[str]) -> None:
        measurements, began = self.measurements, self.clock()
        # The first is long enough to show a warm-up. If there is one, so are the others.
        rounds = max(SHORTEST_SERIES, 3 * self._warm_up) if self._warm_up or not process_run else _FEWEST_ROUNDS
        left_s, spent_s = self.budget - measurements.spent_s, measurements.spent_s
        self._report(process_run, "loading")
        with contextlib.closing(self.group(names)) as groups:
            for samplers in groups:
                self._loading_s = min(self._loading_s, self.clock() - began)
                share, owed = len(samplers) / len(names), max(self._fewest, run_count(self.budget)) - process_run
                most_s = share * left_s / max(1, owed)
                wanted_s = max(self._loading_s * _MEASURING_PER_LOADING, share * spent_s * _GROWTH)
                for played, sampled_s in enumerate(
                    sample_rounds(measurements, process_run, samplers, self.clock, self.rng), 1
                ):
                    enough = sampled_s >= wanted_s and played >= rounds
                    if sampled_s >= most_s or (
                        enough and not measurements.owes_calls(samplers, (process_run + 1) / self._fewest)
                    ):
                        break
                    self._report(process_run, "measuring")
                began = self.clock()

    def _report(self, process_run: int, doing: str) -> None:
        self.report(self.measurements.spent_s / self.budget, f"process run {process_run + 1}, {doing}")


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
                for times, cpu_s, case, phase, samples, waits, _ in samplers[name](round) or ():
                    turn = Turn(name, process_run, round, start, times, 1, cpu_s, case, phase, samples, waits)
                    measurements.record(turn)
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
            if measurements.owes_calls([name]):
                continue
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
                    if sampled_s >= seconds and (sampled_s >= most_s or not self._wants_more(samplers, process_run)):
                        break
                    self._report(process_run, "measuring")
                began = self.clock()

    def _wants_more(self, names: Collection[str], process_run: int) -> bool:
        share = (process_run + 1) / self._fewest
        return self.measurements.lacks_calls(names, process_run) or self.measurements.owes_calls(names, share)

    def _report(self, process_run: int, doing: str) -> None:
        left = max(0.0, self._end - self.clock())
        self.report(1 - left / self.seconds if left else 1, f"process run {process_run + 1}, {doing}")
