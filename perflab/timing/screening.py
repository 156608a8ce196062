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

from perflab.timing.heats import Lineup, Player, play_rounds
from perflab.timing.ledger import Ledger

_FEWEST_ROUNDS = 3
_FAINT = 1e-3
_TICK_S = 1e-12
# From each count of rounds on, a variant that is this many times slower than the best is dropped.
_HOPELESS = {_FEWEST_ROUNDS: 1.4, 8: 1.15}


@dataclass
class Screening:
    """`may_win` is false for a variant that is only of interest, such as a wrong one. `dropped` left a heat early."""

    ledger: Ledger
    lineup: Lineup
    may_win: Callable[[str], bool]
    clock: Callable[[], float] = time.perf_counter
    rng: random.Random = field(default_factory=random.Random)
    dropped: set[str] = field(default_factory=set)
    _readings: list[tuple[str, int, float]] = field(default_factory=list)
    _scores: dict[str, float] = field(default_factory=dict)

    def score(self, name: str) -> float:
        """The logarithm of the variant's time, at the pace that the machine had in the first heat."""
        return math.inf if name in self.ledger.failures else self._scores.get(name, math.inf)

    def heats_of(self, name: str) -> int:
        return sum(each == name for each, _, _ in self._readings)

    def heat(self, names: list[str], seconds: float, most_seconds: float = 0.0) -> None:
        """One of the names should have a score already, since heats are compared through those that they share.

        It goes on for up to `most_seconds` while there are too few calls for a percentile.
        """
        heat = self.ledger.turns[-1].heat + 1 if self.ledger.turns else 0
        self.ledger.variants += [name for name in names if name not in self.ledger.variants]
        with contextlib.closing(self.lineup(names)) as groups:
            for players in groups:
                share = len(players) / len(names)
                self._play(heat, dict(players), seconds * share, most_seconds * share)
        self._readings += [(name, heat, level) for name, level in self._levels(heat, names).items()]
        if self._readings:
            self._fit()

    def _fit(self) -> None:
        """Each reading is a variant's score plus its heat's pace. Fitted together, later heats mend earlier ones."""
        names, heats, levels = zip(*self._readings, strict=True)
        variants, paces = list(dict.fromkeys(names)), sorted(set(heats))[1:]
        design = np.hstack([np.equal.outer(names, variants), np.equal.outer(heats, paces)]).astype(float)
        # A heat that shares nobody with the others is taken to have the first one's pace.
        prior = _FAINT * np.eye(design.shape[1])[len(variants) :]
        fitted = np.linalg.lstsq(np.vstack([design, prior]), [*levels, *[0] * len(paces)])[0]
        scores = zip(variants, fitted.tolist(), strict=False)
        self._scores = {name: score + self._tail(name) for name, score in scores}

    def _tail(self, name: str) -> float:
        """The logarithm of the statistic over the median, from the calls of all heats, since one has too few."""
        if self.ledger.statistic is None:
            return 0.0
        heats: dict[int, list[float]] = defaultdict(list)
        for turn in self.ledger.turns:
            if turn.variant == name:
                heats[turn.heat] += [max(seconds, _TICK_S) for seconds in turn.times]
        relative = np.concatenate([np.divide(times, median(times)) for times in heats.values()])
        return math.log(self.ledger.statistic(relative.tolist()))

    def _play(self, heat: int, players: dict[str, Player], seconds: float, most_seconds: float) -> None:
        for rounds, played_s in enumerate(play_rounds(self.ledger, heat, players, self.clock, self.rng), 1):
            if rounds < _FEWEST_ROUNDS:
                continue
            levels = {name: level + self._tail(name) for name, level in self._levels(heat, players).items()}
            best = min((level for name, level in levels.items() if self.may_win(name)), default=math.inf)
            # The one that leads may only have had none of its slow calls yet.
            if self.ledger.lacks_calls(filter(self.may_win, players)):
                best = math.inf
            worst = best + math.log(min(factor for least, factor in _HOPELESS.items() if rounds >= least))
            for name in [name for name, level in levels.items() if level > worst or not self.may_win(name)]:
                self.dropped.add(name)
                del players[name]
            wanting = played_s < most_seconds and self.ledger.lacks_calls(players)
            if not wanting and (played_s >= seconds or len(players) < 2):
                return

    def _levels(self, heat: int, names: Collection[str]) -> dict[str, float]:
        """Each is set against whoever played longest, in the rounds that they share."""
        calls: dict[str, dict[int, Sequence[float]]] = defaultdict(dict)
        for turn in self.ledger.turns:
            if turn.heat == heat and turn.variant in names and turn.variant not in self.ledger.failures:
                calls[turn.variant][turn.round] = turn.times
        anchor = max(calls.values(), key=len, default={})
        levels = {}
        for name, own in calls.items():
            shared = [round for round in own if round in anchor]
            # The tail is relative to the median of all the calls, which that of the rounds' gaps need not match.
            groups = [shared] if self.ledger.statistic else [[round] for round in shared]
            gaps = [_level(own, rounds) - _level(anchor, rounds) for rounds in groups if rounds]
            levels[name] = _level(anchor, anchor) + median(gaps) if gaps else _level(own, own)
        return levels


def _level(calls: dict[int, Sequence[float]], rounds: Collection[int]) -> float:
    return math.log(max(median(seconds for round in rounds for seconds in calls[round]), _TICK_S))
