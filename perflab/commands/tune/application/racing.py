"""The whole code with winners swapped in: which of them it can have, and the race that decides."""

import functools
import itertools
import math
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

from perflab.accuracy.comparator import Comparator
from perflab.accuracy.comparison import Comparison, worst_of
from perflab.accuracy.metrics.max_error import Limit
from perflab.accuracy.padding import Padding
from perflab.accuracy.rounding import EXACT_TOLERANCE
from perflab.commands.tune.application.code import Code, Judge
from perflab.commands.tune.application.models import Part
from perflab.core.errors import summarise
from perflab.core.machine import threads_still_spin
from perflab.core.progress import Progress
from perflab.engines.calls import Room
from perflab.engines.hooks import Hook
from perflab.engines.noticing import ModelWatch
from perflab.engines.swapping import Arrays, Winner, swapped_in
from perflab.runner.group import PreparedVariant
from perflab.timing.intervals import Looks
from perflab.timing.measurements import Failure, Measurements, Turn
from perflab.timing.process_races import FEWEST_RUNS
from perflab.timing.rounds import orders

AS_IT_IS, TUNED = "as it is", "tuned"
_AUDITED_CALLS, _LEEWAY = 4, 3
_TURN_S, _WORTH_REWARMING_S = 0.1, 0.1
_FIRST_LOOK, _MOST_ROUNDS = 8, 200
# An engine's idle threads spin for up to a fifth of a second, and each look takes a hundredth.
_MOST_LOOKS_AT_THREADS = 25
_SLOWER_IN_PLACE = 1.1


@dataclass
class Swaps:
    """`run_s` is about how long the code takes."""

    code: Code
    judge: Judge
    parts: Sequence[Part]
    run_s: float
    progress: Progress
    found: list[Comparison] = field(default_factory=list)

    @property
    def winners(self) -> list[Winner]:
        return [part.winner for part in self.parts if part.winner]

    def choose(self) -> None:
        """From the heaviest model on, each gets the best set-up with which the code still gives its values."""
        hooks: dict[str, Hook] = {}
        for part in self.parts:
            self.progress.show(0.8, f"trying the winner for {part.calls.name} in the code")
            for prepared, winner in part.candidates(hooks):
                if fault := self._fault(part, prepared, winner):
                    part.outcome = f"{prepared.variant.name!r} was faster alone, but {fault}"
                else:
                    part.choice, part.winner = prepared, winner
                    break

    def time_parts(self, pairs: int) -> None:
        """A winner that is slower among the other work is taken out."""
        times: dict[bool, list[list[float]]] = {False: [], True: []}
        for _, swapped in itertools.product(range(pairs if self.winners else 0), (False, True)):
            self.progress.show(0.82, "timing each model in the code")
            times[swapped].append(self._time_in_models(self.winners if swapped else []))
        for place, part in enumerate(self.parts if self.winners else ()):
            part.before_s, part.after_s = (median(run[place] for run in times[each]) for each in (False, True))
            if part.winner and part.choice and part.after_s > _SLOWER_IN_PLACE * part.before_s:
                part.outcome = f"{part.choice.variant.name!r} was faster alone, but slower in the code"
                part.choice, part.winner, part.after_s = None, None, math.nan

    def race(self, measurements: Measurements, seconds: float, margin: float) -> None:
        looks, began = Looks(_FIRST_LOOK, _MOST_ROUNDS), time.perf_counter()
        for round, order in enumerate(itertools.islice(orders(measurements.variants, random.Random()), _MOST_ROUNDS)):
            for name in order:
                start_s = time.perf_counter() - began
                self.progress.show(0.85 + 0.15 * start_s / max(seconds, 1), "racing the whole code")
                try:
                    times, cpu_s = self._turn(name == TUNED)
                except Exception as error:
                    if name != TUNED:
                        raise
                    measurements.failures[name] = Failure(summarise(error))
                    return
                measurements.record(Turn(name, 0, round, start_s, times, 1, cpu_s))
            measurements.spent_s = time.perf_counter() - began
            is_late = measurements.spent_s * (round + 2) / (round + 1) > seconds or len(order) == 1
            if (round + 1 >= FEWEST_RUNS and is_late) or self.values.differs:
                return
            if looks.due(round + 1) and measurements.stop_if_settled(looks.alpha, margin):
                return

    @property
    def values(self) -> Comparison:
        """Over the race's runs with the winners in."""
        return worst_of(self.found)

    def _turn(self, is_tuned: bool) -> tuple[list[float], float]:
        """One side's idle threads are left to fall asleep before the other starts."""
        _let_threads_rest()
        times: list[float] = []
        with swapped_in(self.winners if is_tuned else []):
            if self.run_s < _WORTH_REWARMING_S:
                self.code.run()
            cpu_s = time.process_time()
            while sum(times) < _TURN_S:
                seconds, values = self.code.run()
                times.append(seconds)
            cpu_s = time.process_time() - cpu_s
        self.found.append(self.judge.compare(values)) if is_tuned else self.judge.learn(values)
        return times, cpu_s / len(times)

    def _time_in_models(self, winners: list[Winner]) -> list[float]:
        _let_threads_rest()
        watch = ModelWatch(room=Room(0, 0))
        with swapped_in(winners), watch:
            self.code.run()
        seen, seconds = list(watch.models), []
        for part in sorted(self.parts, key=lambda part: part.calls.first):
            own = part.calls.engine, part.calls.description.key
            if same := next((each for each in seen if (each.engine, each.description.key) == own), None):
                seen.remove(same)
            seconds.append((self.parts.index(part), same.total_s if same else math.nan))
        return [each for _, each in sorted(seconds)]

    def _fault(self, part: Part, prepared: PreparedVariant, winner: Winner) -> str:
        """A worker had only the model's file or a copy, so its first answers are held to the live one's, too."""
        audits: list[Comparison] = []
        before = self.judge.rounding
        if (known := prepared.comparison) and part.tuned:
            limit = Limit(max(EXACT_TOLERANCE, _LEEWAY * known.error))
            winner.audit = functools.partial(_audit, winner, limit, audits)
            if not part.tuned.search.moves.is_lossy(prepared.variant):
                self.judge.rounding = max(before, limit.tolerance)
        try:
            with swapped_in([*self.winners, winner]):
                values = self.code.run()[1]
                if not winner.answered and not winner.refusal:
                    # A module's first call only shows the form of its value.
                    values = self.code.run()[1]
        except Exception as error:
            fault = f"with it the code raises {summarise(error)}"
        else:
            fault = self._fault_in(winner, worst_of(audits), self.judge.compare(values))
        winner.audit, self.judge.rounding = None, before if fault else self.judge.rounding
        return fault

    @staticmethod
    def _fault_in(winner: Winner, audit: Comparison, values: Comparison) -> str:
        if not winner.answered:
            return f"no call could be swapped: {winner.refusal or 'they go a way that perflab has no hook on.'}"
        if audit.differs:
            return f"in the code it doesn't answer as the model does: {audit.mismatch}"
        return f"with it {values.mismatch}" * values.differs


def _audit(
    winner: Winner, limit: Limit, audits: list[Comparison], inputs: Arrays, expected: Arrays, found: Arrays
) -> None:
    audits.append(Comparator(expected, limit, Padding.of(inputs)).compare(found))
    if len(audits) >= _AUDITED_CALLS:
        winner.audit = None


def _let_threads_rest() -> None:
    for _ in range(_MOST_LOOKS_AT_THREADS):
        if not threads_still_spin():
            return
