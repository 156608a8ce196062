"""Racing worker processes. Each has its own luck, so the race is run in heats, with fresh workers in each."""

import contextlib
import random
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from perflab.timing.ledger import Ledger, Turn
from perflab.timing.rounds import orders
from perflab.timing.verdicts import Looks

FEWEST_HEATS = 3
_BUDGET_PER_HEAT_S = 1.5

# Plays one turn, and gives each call's seconds and the CPU seconds a call; or None, having recorded a failure.
Player = Callable[[], tuple[Sequence[float], float] | None]


class Lineup(Protocol):
    def __call__(self, names: list[str]) -> Generator[dict[str, Player], None, None]:
        """Start a fresh worker for each name, and yield those that are loaded together: all, or one by one.

        A group's workers are ended when the generator goes on or is closed.
        """


def heat_count(budget: float) -> int:
    return FEWEST_HEATS + int(budget / _BUDGET_PER_HEAT_S + 0.5)


@dataclass
class ProcessRace:
    ledger: Ledger
    lineup: Lineup
    budget: float
    margin: float
    report: Callable[[float, str], None] = lambda done, doing: None
    clock: Callable[[], float] = time.perf_counter
    rng: random.Random = field(default_factory=random.Random)

    def run(self) -> None:
        ledger, heats = self.ledger, heat_count(self.budget)
        looks = Looks(FEWEST_HEATS, heats)
        for heat, order in zip(range(heats), orders(ledger.variants, self.rng), strict=False):
            names = [name for name in order if name not in ledger.failures]
            if not names or (heat >= FEWEST_HEATS and ledger.spent_s >= self.budget):
                return
            if looks.due(heat) and ledger.stop_if_settled(looks.alpha, self.margin):
                return
            share = (self.budget - ledger.spent_s) / (heats - heat) / len(names)
            self.report(heat / heats, f"heat {heat + 1} of {heats}, loading")
            with contextlib.closing(self.lineup(names)) as groups:
                for players in groups:
                    for played_s in play_rounds(ledger, heat, players, self.clock, self.rng):
                        if played_s >= share * len(players):
                            break
                        self.report(heat / heats, f"heat {heat + 1} of {heats}, measuring")


def play_rounds(
    ledger: Ledger, heat: int, players: dict[str, Player], clock: Callable[[], float], rng: random.Random
) -> Iterator[float]:
    """Yield the seconds played after each round, while anyone is left. The caller may take players out meanwhile."""
    before, began = ledger.spent_s, clock()
    first = ledger.turns[-1].round + 1 if ledger.turns else 0
    for round, order in enumerate(orders(list(players), rng), first):
        for name in order:
            start = before + clock() - began
            if name in players and name not in ledger.failures and (played := players[name]()):
                ledger.turns.append(Turn(name, heat, round, start, played[0], 1, played[1]))
        ledger.spent_s = before + clock() - began
        if ledger.failures.keys() >= players.keys():
            return
        yield ledger.spent_s - before
