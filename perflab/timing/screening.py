"""Rough scores for many variants, a few at a time. They choose what is worth a proper race, and prove nothing."""

import contextlib
import math
import random
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from statistics import median

import numpy as np

from perflab.timing.measurements import Measurements
from perflab.timing.pooling import Percentile, Statistic
from perflab.timing.process_races import GroupStarter, Sampler, sample_rounds

_FEWEST_ROUNDS = 3
_FAINT = 1e-3
_TICK_S = 1e-12
# From each count of rounds on, a variant that is this many times slower than the best is dropped.
_HOPELESS = {_FEWEST_ROUNDS: 1.4, 8: 1.15}


@dataclass
class Screening:
    """`may_win` is false for a variant that is only of interest, such as a wrong one. `dropped` left a run early.

    Unless it `drops`, even a hopeless variant is timed as well as the others.
    """

    measurements: Measurements
    group: GroupStarter
    may_win: Callable[[str], bool]
    clock: Callable[[], float] = time.perf_counter
    rng: random.Random = field(default_factory=random.Random)
    drops: bool = True
    dropped: set[str] = field(default_factory=set)
    _readings: list[tuple[str, int, float]] = field(default_factory=list)
    _scores: dict[str, float] = field(default_factory=dict)

    def score(self, name: str) -> float:
        """The logarithm of the variant's time, at the pace that the machine had in the first process run."""
        return math.inf if name in self.measurements.failures else self._scores.get(name, math.inf)

    def runs_of(self, name: str) -> int:
        return sum(each == name for each, _, _ in self._readings)

    def process_run(self, names: list[str], seconds: float, most_seconds: float = 0.0) -> None:
        """One of the names should have a score already, since process runs are compared through those that they share.

        It goes on for up to `most_seconds` while there are too few calls for a percentile.
        """
        process_run = self.measurements.turns[-1].process_run + 1 if self.measurements.turns else 0
        self.measurements.variants += [name for name in names if name not in self.measurements.variants]
        with contextlib.closing(self.group(names)) as groups:
            for samplers in groups:
                share = len(samplers) / len(names)
                self._play(process_run, dict(samplers), seconds * share, most_seconds * share)
        self._readings += [(name, process_run, level) for name, level in self._levels(process_run, names).items()]
        if self._readings:
            self._fit()

    def _fit(self) -> None:
        """Each reading is a variant's score plus its run's pace. Fitted together, later runs mend earlier ones."""
        names, process_runs, levels = zip(*self._readings, strict=True)
        variants, paces = list(dict.fromkeys(names)), sorted(set(process_runs))[1:]
        design = np.hstack([np.equal.outer(names, variants), np.equal.outer(process_runs, paces)]).astype(float)
        # A process run that shares nobody with the others is taken to have the first one's pace.
        prior = _FAINT * np.eye(design.shape[1])[len(variants) :]
        fitted = np.linalg.lstsq(np.vstack([design, prior]), [*levels, *[0] * len(paces)])[0]
        scores = zip(variants, fitted.tolist(), strict=False)
        self._scores = {name: score + self._tail(name) for name, score in scores}

    def _tail(self, name: str) -> float:
        """The logarithm of the statistic over the median, from the calls of all process runs, since one has too few."""
        if self.measurements.statistic is None or self.measurements.load.mix:
            return 0.0
        process_runs: dict[int, list[float]] = defaultdict(list)
        for turn in self.measurements.turns:
            if turn.variant == name:
                process_runs[turn.process_run] += [max(seconds, _TICK_S) for seconds in turn.times]
        relative = np.concatenate([np.divide(times, median(times)) for times in process_runs.values()])
        return math.log(self.measurements.statistic(relative.tolist()))

    def _play(self, process_run: int, samplers: dict[str, Sampler], seconds: float, most_seconds: float) -> None:
        for rounds, sampled_s in enumerate(
            sample_rounds(self.measurements, process_run, samplers, self.clock, self.rng), 1
        ):
            if rounds < _FEWEST_ROUNDS:
                continue
            levels = {name: level + self._tail(name) for name, level in self._levels(process_run, samplers).items()}
            best = min((level for name, level in levels.items() if self.may_win(name)), default=math.inf)
            # The one that leads may only have had none of its slow calls yet.
            if not self.drops or self.measurements.lacks_calls(filter(self.may_win, samplers)):
                best = math.inf
            worst = best + math.log(min(factor for least, factor in _HOPELESS.items() if rounds >= least))
            for name in [name for name, level in levels.items() if level > worst or not self.may_win(name)]:
                self.dropped.add(name)
                del samplers[name]
            wanting = sampled_s < most_seconds and self.measurements.lacks_calls(samplers)
            if not wanting and (sampled_s >= seconds or len(samplers) < 2):
                return

    def _levels(self, process_run: int, names: Collection[str]) -> dict[str, float]:
        """Each is set against whoever played longest, in the rounds that they share."""
        calls: dict[str, dict[int, Sequence[float]]] = defaultdict(dict)
        for turn in self.measurements.turns:
            if (
                turn.process_run == process_run
                and turn.variant in names
                and turn.variant not in self.measurements.failures
            ):
                calls[turn.variant][turn.round] = turn.times
        anchor = max(calls.values(), key=len, default={})
        statistic, levels = self.measurements.statistic, {}
        # In a mix, rivals have the same samples only in the rounds that they share, so no tail is taken over all.
        mixed = statistic if self.measurements.load.mix else None
        for name, own in calls.items():
            shared = [round for round in own if round in anchor]
            # The tail is relative to the median of all the calls, which that of the rounds' gaps need not match.
            pooled = isinstance(statistic, Percentile) if mixed else statistic is not None
            groups = [shared] if pooled else [[round] for round in shared]
            gaps = [_level(own, rounds, mixed) - _level(anchor, rounds, mixed) for rounds in groups if rounds]
            levels[name] = _level(anchor, anchor, mixed) + median(gaps) if gaps else _level(own, own, mixed)
        return levels


def _level(calls: dict[int, Sequence[float]], rounds: Collection[int], statistic: Statistic | None) -> float:
    return math.log(max((statistic or median)([seconds for round in rounds for seconds in calls[round]]), _TICK_S))
