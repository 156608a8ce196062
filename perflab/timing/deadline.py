"""A race of processes against the wall clock, in which a variant leaves as soon as its verdict is settled."""

import contextlib
import math
import random
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from perflab.timing.measurements import Measurements
from perflab.timing.process_races import FEWEST_RUNS, GroupStarter, sample_rounds
from perflab.timing.verdicts import FINAL_ALPHA, Looks, is_settled, judge, reach

_MOST_RUNS = 60
_LEAST_TURNS_S = 0.02
# A process's luck weighs more than the noise of its calls, so more process runs are worth more than longer ones.
_MEASURING_PER_LOADING = 0.5
# Among many variants, a process run is for the few that may yet turn out to differ notably.
_MANY, _FEW, _NOTABLE, _LIKELY = 6, 4, 0.05, 0.2
# Where a variant's own figures decide how many runs it gets, its interval misses a little more often than it says.
_ALPHA_AFTER_CHOOSING = 0.75 * FINAL_ALPHA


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
        self.report(1 - left / self.seconds if left else 1, f"heat {process_run + 1}, {doing}")
