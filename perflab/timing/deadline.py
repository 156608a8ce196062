"""A race of processes against the wall clock, in which a variant leaves as soon as its verdict is settled."""

import contextlib
import math
import random
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from perflab.timing.heats import FEWEST_HEATS, Lineup, play_rounds
from perflab.timing.ledger import Ledger
from perflab.timing.verdicts import FINAL_ALPHA, Looks, is_settled, judge, reach

_MOST_HEATS = 60
_LEAST_TURNS_S = 0.02
# A process's luck weighs more than the noise of its calls, so more heats are worth more than longer ones.
_MEASURING_PER_LOADING = 0.5
# Among many variants, a heat is for the few that may yet turn out to differ notably.
_MANY, _FEW, _NOTABLE, _LIKELY = 6, 4, 0.05, 0.2
# Where a variant's own figures decide how many heats it gets, its interval misses a little more often than it says.
_ALPHA_AFTER_CHOOSING = 0.75 * FINAL_ALPHA


@dataclass
class DeadlineRace:
    """`seconds` counts the loading too, but the fewest heats are always run. The `brief` variants run only those."""

    ledger: Ledger
    lineup: Lineup
    seconds: float
    margin: float
    report: Callable[[float, str], None] = lambda done, doing: None
    brief: Collection[str] = ()
    clock: Callable[[], float] = time.perf_counter
    rng: random.Random = field(default_factory=random.Random)

    def run(self) -> None:
        ledger, looks = self.ledger, Looks(FEWEST_HEATS, _MOST_HEATS)
        self._looks, self._fewest = looks, 2 if ledger.alike and len(ledger.variants) > _MANY else FEWEST_HEATS
        self._end = self.clock() + self.seconds
        loading_s = 0.0
        for heat in range(_MOST_HEATS):
            if looks.due(heat):
                self._retire(looks.alpha)
            names = self._names(heat)
            if not names:
                ledger.ended = "clear" if ledger.retired else ledger.ended
                return
            needed_s = (1 + _MEASURING_PER_LOADING) * loading_s * len(names)
            if heat >= self._fewest and self.clock() + needed_s > self._end:
                return
            began, spent = self.clock(), ledger.spent_s
            self._heat(heat, self.rng.sample(names, len(names)))
            loading_s = (self.clock() - began - (ledger.spent_s - spent)) / len(names)

    def _names(self, heat: int) -> list[str]:
        """Those that are still in doubt, and their bases."""
        ledger = self.ledger
        if heat < self._fewest:
            return ledger.running
        doubtful = [
            name
            for name in ledger.variants[1:]
            if name not in (*ledger.retired, *self.brief) and not {name, ledger.base_of(name)} & ledger.failures.keys()
        ]
        chosen = self._most_pressing(doubtful) if len(doubtful) > _FEW else doubtful
        if len(chosen) < len(doubtful):
            ledger.alpha = _ALPHA_AFTER_CHOOSING
        return list(dict.fromkeys([*map(ledger.base_of, chosen), *chosen]))

    def _most_pressing(self, names: list[str]) -> list[str]:
        """Those without a verdict whose difference could be largest; or all, once none could be notable."""
        steady = self.ledger.steady()
        unclear = [name for name in names if judge(steady.ratio(name, self._looks.alpha), self.margin) == "unclear"]
        ratios = {name: steady.likely_ratio(name, _LIKELY) for name in unclear}
        sizes = {name: abs(math.log(ratio.value)) + reach(ratio) for name, ratio in ratios.items()}
        notable = sorted((name for name in unclear if not sizes[name] < _NOTABLE), key=lambda name: -sizes[name])
        return notable[:_FEW] or names

    def _retire(self, alpha: float) -> None:
        ledger, steady = self.ledger, self.ledger.steady()
        for name in ledger.variants[1:]:
            if name not in ledger.retired and is_settled(steady.ratio(name, alpha), self.margin):
                ledger.retired[name] = alpha

    def _heat(self, heat: int, names: list[str]) -> None:
        self._report(heat, "loading")
        began = self.clock()
        with contextlib.closing(self.lineup(names)) as groups:
            for players in groups:
                loading_s, heats_owed = self.clock() - began, max(1, self._fewest - heat)
                left_s = (self._end - self.clock() - loading_s * (heats_owed - 1)) / heats_owed
                most_s = left_s * len(players) / len(names)
                seconds = max(_LEAST_TURNS_S * len(players), min(loading_s * _MEASURING_PER_LOADING, most_s))
                for played_s in play_rounds(self.ledger, heat, players, self.clock, self.rng):
                    if played_s >= seconds and (played_s >= most_s or not self.ledger.lacks_calls(players, heat)):
                        break
                    self._report(heat, "measuring")
                began = self.clock()

    def _report(self, heat: int, doing: str) -> None:
        left = max(0.0, self._end - self.clock())
        self.report(1 - left / self.seconds if left else 1, f"heat {heat + 1}, {doing}")
