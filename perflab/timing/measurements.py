"""The raw record of a race, and the estimates that follow from it. Code and models share this."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import median, median_low
from typing import NamedTuple

import numpy as np

from perflab.timing.intervals import (
    FINAL_ALPHA,
    Estimate,
    is_settled,
    mean_interval,
    median_interval,
    moderated_interval,
    reach,
    trimmed_interval,
)
from perflab.timing.load import Load
from perflab.timing.pooling import Percentile, Statistic, pooled_ratio
from perflab.timing.series import warmup_length
from perflab.timing.turns import CALL

_STRETCHES = 8
_FEWEST_IN_A_SPELL = 20
_TICK_S = 1e-12  # Stands in for a time too short for the clock, whose logarithm would not exist.


class Turn(NamedTuple):
    """One variant's part in one round. Each of `times` is seconds a call, averaged over `calls` calls."""

    variant: str
    process_run: int
    round: int
    start_s: float
    times: Sequence[float]
    calls: int
    cpu_s: float
    case: int = 0
    phase: str = CALL
    samples: Sequence[int] = ()
    waits: Sequence[float] = ()


class Failure(NamedTuple):
    cause: str
    detail: str = ""


@dataclass
class Measurements:
    """The first of `variants` is the baseline.

    With `by_process`, each process run ran in fresh processes, and intervals are taken over process runs, not rounds.
    `alpha` is the error rate left for the final intervals, over all comparisons together.
    `against` names the base of a variant that is not set against the baseline, and `retired` has the error rate of
    each that left early. `statistic`, of all warm calls, takes the place of the median in ratios between processes.
    `alike` says that the variants tend to be about equally noisy, which guides where the time goes, but no interval.
    `twins` are known to execute what their base does.
    `turns` are those of the main `phase`, on which all estimates rest. The rest are in `other_phases`.
    """

    variants: list[str]
    by_process: bool
    turns: list[Turn] = field(default_factory=list)
    failures: dict[str, Failure] = field(default_factory=dict)
    first_s: dict[str, float] = field(default_factory=dict)
    alpha: float = FINAL_ALPHA
    spent_s: float = 0.0
    ended: str = "budget"
    against: dict[str, str] = field(default_factory=dict)
    retired: dict[str, float] = field(default_factory=dict)
    statistic: Statistic | None = None
    alike: bool = False
    twins: set[str] = field(default_factory=set)
    phase: str = CALL
    other_phases: list[Turn] = field(default_factory=list)
    load: Load = field(default_factory=Load)

    def record(self, turn: Turn) -> None:
        (self.turns if turn.phase == self.phase else self.other_phases).append(turn)

    def of_phase(self, phase: str) -> "Measurements":
        """The record of another phase. It has few calls, so it is compared round by round."""
        turns = [turn for turn in self.other_phases if turn.phase == phase]
        return replace(self, turns=turns, phase=phase, other_phases=[], statistic=None)

    def base_of(self, name: str) -> str:
        return self.against.get(name, self.variants[0])

    @property
    def running(self) -> list[str]:
        return [name for name in self.variants if name not in self.failures]

    def lacks_calls(self, names: Iterable[str], since_run: int = 0) -> bool:
        """Whether the statistic is a percentile, and one of these variants has made too few calls to show its tail."""
        if not isinstance(self.statistic, Percentile):
            return False
        calls = Counter[str]()
        for turn in itertools.takewhile(lambda turn: turn.process_run >= since_run, reversed(self.turns)):
            calls[turn.variant] += len(turn.times)
        return any(calls[name] < self.statistic.calls_a_run for name in names if name not in self.failures)

    def owes_calls(self, names: Iterable[str], share: float = 1.0) -> bool:
        """Whether one of these variants has made less than that share of the calls that its load wants."""
        if not (wanted := min(share, 1) * self.load.wanted_calls):
            return False
        calls = Counter[str]()
        for turn in self.turns:
            calls[turn.variant] += len(turn.times)
        return any(calls[name] < wanted for name in names if name not in self.failures)

    def steady(self) -> "Steady":
        """The turns after warm-up. Rounds go whole, so that what is left is still paired."""
        series: dict[tuple[int, str], list[Turn]] = defaultdict(list)
        for turn in self.turns:
            if turn.variant not in self.failures:
                series[turn.process_run, turn.variant].append(turn)
        cold, longest = set[int](), 0
        for variant in () if self.load.varies else {name for _, name in series}:
            process_runs = [turns for (_, name), turns in series.items() if name == variant]
            # True warm-up recurs in every process run. Dropping each one's slow start would drop noise too.
            length = median_low(warmup_length([median(turn.times) for turn in turns]) for turns in process_runs)
            longest = max(longest, length)
            cold.update(turn.round for turns in process_runs for turn in turns[: min(length, len(turns) - 1)])
        logs: dict[str, dict[int, dict[int, float]]] = {name: {} for name in self.variants}
        cold_logs: dict[str, dict[int, float]] = {name: {} for name in self.variants}
        for (process_run, name), turns in series.items():
            for turn in turns:
                kept = cold_logs[name] if turn.round in cold else logs[name].setdefault(process_run, {})
                kept[turn.round] = math.log(max(median(turn.times), _TICK_S))
        return Steady(self, cold, logs, cold_logs, longest)

    def stop_if_settled(self, alpha: float, margin: float) -> bool:
        """Take an early look at error rate `alpha`. If it ends the race, the intervals keep that rate."""
        steady = self.steady()
        baseline, *rivals = self.variants
        if rivals and baseline not in self.failures and len(self.running) > 1:
            settled = all(is_settled(steady.ratio(name, alpha), margin) for name in self.running[1:])
        else:
            settled = all(reach(steady.centre(name, alpha)) <= margin for name in self.running)
        if settled:
            self.alpha, self.ended = alpha, "clear"
        return settled


@dataclass(frozen=True)
class Steady:
    """`logs` holds the logarithm of each warm turn's time, by variant, process run and round; `cold_logs`, the rest."""

    measurements: Measurements
    cold_rounds: set[int]
    logs: dict[str, dict[int, dict[int, float]]]
    cold_logs: dict[str, dict[int, float]]
    warm_up_rounds: int

    def ratio(self, name: str, alpha: float) -> Estimate:
        """The variant's time over its base's. `alpha` is shared out among all the comparisons."""
        alpha /= len(self.measurements.variants) - 1
        if statistic := self.measurements.statistic:
            return pooled_ratio(statistic, *self.paired_calls(name), alpha)
        process_runs = self._pairs(name)
        if self.measurements.by_process:
            return trimmed_interval(list(map(median, process_runs)), alpha).exp()
        warm = [value for process_run in process_runs for value in process_run]
        return median_interval(self._fair_cold_pairs(name, warm) + warm, alpha).exp()

    def likely_ratio(self, name: str, alpha: float) -> Estimate:
        """As `ratio` for one variant alone, with the spread of those that are `alike`. It is no basis for a verdict."""
        measurements = self.measurements
        if not measurements.alike:
            return self.ratio(name, alpha * (len(measurements.variants) - 1))
        series = {each: list(map(median, self._pairs(each))) for each in measurements.variants[1:]}
        return moderated_interval(series.pop(name), series.values(), alpha).exp()

    def paired_calls(self, name: str) -> tuple[list[list[float]], list[list[float]]]:
        """The warm calls of the variant and of its base, in each process run that both ran."""
        ours, theirs = self._calls(name), self._calls(self.measurements.base_of(name))
        process_runs = [process_run for process_run in ours if process_run in theirs]
        return [ours[process_run] for process_run in process_runs], [
            theirs[process_run] for process_run in process_runs
        ]

    def _pairs(self, name: str) -> list[list[float]]:
        """For each process run, the logarithms of the variant's times over its base's."""
        base, own = self.logs[self.measurements.base_of(name)], self.logs[name]
        runs = (_log_ratios(base[run], own[run]) or self._by_case(base[run], own[run]) for run in own if run in base)
        return list(filter(None, runs))

    def _by_case(self, base: dict[int, float], own: dict[int, float]) -> list[float]:
        """Variants that had to take turns in memory share no round."""
        cases = {turn.round: turn.case for turn in self.measurements.turns}

        def level(logs: dict[int, float], case: int) -> float:
            return median(log for round, log in logs.items() if cases[round] == case)

        return [level(own, case) - level(base, case) for case in {cases[r] for r in own} & {cases[r] for r in base}]

    def _calls(self, name: str) -> dict[int, list[float]]:
        """The warm calls of each process run."""
        calls: dict[int, list[float]] = defaultdict(list)
        for turn in self.measurements.turns:
            if turn.variant == name and turn.round in self.logs[name].get(turn.process_run, ()):
                calls[turn.process_run] += [max(seconds, _TICK_S) for seconds in turn.times]
        return calls

    def _fair_cold_pairs(self, name: str, warm: list[float]) -> list[float]:
        """A slow spell of the machine looks like warm-up, but hits both sides alike, so its pairs still count."""
        base, own = self.cold_logs[self.measurements.variants[0]], self.cold_logs[name]
        if min(len(base), len(own), len(warm)) < _FEWEST_IN_A_SPELL:
            return []
        cold = _log_ratios(base, own) or self._by_case(base, own)
        early, late = median_interval(cold, FINAL_ALPHA), median_interval(warm, FINAL_ALPHA)
        return cold if early.low <= late.high and late.low <= early.high else []

    def centre(self, name: str, alpha: float) -> Estimate:
        """The variant's typical time, with an interval over process runs or stretches, so that it carries drift."""
        if self.measurements.load.varies:
            return mean_interval([math.log(median(calls)) for calls in self._calls(name).values()], alpha).exp()
        groups = [list(process_run.values()) for process_run in self.logs[name].values()]
        if groups and not self.measurements.by_process:
            groups = [part.tolist() for part in np.array_split(groups[0], min(_STRETCHES, len(groups[0])))]
        return mean_interval([median(group) for group in groups], alpha).exp()


def _log_ratios(base: dict[int, float], own: dict[int, float]) -> list[float]:
    return [own[round] - base[round] for round in own if round in base]
