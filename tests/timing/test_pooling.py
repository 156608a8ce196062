"""Percentiles and means of calls from several simulated processes."""

import math
import random
from collections import Counter
from statistics import fmean

import numpy as np
import pytest
from scipy import stats

from perflab.timing.intervals import judge
from perflab.timing.load import GOALS
from perflab.timing.measurements import Measurements
from perflab.timing.outcome import Outcome, against_the_clock
from perflab.timing.pooling import pooled_ratio
from perflab.timing.process_races import DeadlineRace, sample_rounds
from perflab.timing.screening import Screening
from perflab.timing.turns import Timing
from tests.support.simulation import Clock

P95 = GOALS["p95"]


def steady(seconds):
    return lambda rng: seconds * math.exp(rng.gauss(0, 0.01))


def spiky(usual, slow, share):
    return lambda rng: steady(slow if rng.random() < share else usual)(rng)


def skewed(seconds):
    return lambda rng: seconds * math.exp(rng.gauss(0, 0.3))


WORSE_TAIL = {"base": steady(0.1), "rival": spiky(0.07, 0.13, 0.08)}
BETTER_TAIL = {"base": spiky(0.07, 0.2, 0.15), "rival": steady(0.1)}


class Machine:
    """A turn is one call, and a process takes half a second to load."""

    def __init__(self, costs, seed, luck=0.02):
        self.costs, self.luck, self.clock, self.rng = costs, luck, Clock(), random.Random(seed)
        self.measurements = Measurements(list(costs), by_process=True, statistic=P95)

    def __call__(self, names):
        self.clock.now += 0.5 * len(names)
        yield {name: self._sampler(self.costs[name], math.exp(self.rng.gauss(0, self.luck))) for name in names}

    def _sampler(self, cost, factor):
        def play(round):
            self.clock.now += (seconds := cost(self.rng) * factor)
            return [Timing([seconds], 0.0)]

        return play

    def runs(self, count, calls):
        for process_run in range(count):
            rounds = sample_rounds(self.measurements, process_run, next(self(list(self.costs))), self.clock, self.rng)
            for _ in range(calls):
                next(rounds)
        return self

    def race(self, seconds):
        DeadlineRace(self.measurements, self, seconds, 0.02, clock=self.clock, rng=self.rng).run()
        return self

    def verdict(self):
        return judge(
            self.measurements.steady().ratio("rival", self.measurements.retired.get("rival", self.measurements.alpha)),
            0.02,
        )


def test_runs_of_four_calls_do_not_make_a_worse_tail_faster():
    assert {Machine(WORSE_TAIL, seed).runs(12, 4).verdict() for seed in range(100)} == {"unclear"}
    assert Counter(Machine(WORSE_TAIL, seed).runs(25, 4).verdict() for seed in range(100))["faster"] <= 1


def test_a_finding_says_that_the_calls_are_too_few():
    outcome = Outcome(Machine(WORSE_TAIL, 0).runs(12, 4).measurements, 10, 0.02)
    # `tune` leaves out the race's own findings.
    (kept,) = against_the_clock(outcome.result("tune", "").findings, outcome.measurements, 1, 10)
    assert "too few calls to tell its p95" in kept
    assert "needs 77 of each or more, and one has 48" in kept


def test_with_enough_calls_a_worse_tail_is_slower():
    assert Counter(Machine(WORSE_TAIL, seed).runs(20, 50).verdict() for seed in range(20))["slower"] >= 17


def test_a_race_gathers_the_calls_to_find_a_better_tail_within_its_time():
    machines = [Machine(BETTER_TAIL, seed).race(40) for seed in range(20)]
    assert Counter(each.verdict() for each in machines)["faster"] >= 18
    assert max(each.clock.now for each in machines) <= 40.5


def test_screening_ranks_by_the_tail_and_drops_nobody_before_it_is_seen():
    def leader(costs, seed):
        machine = Machine(costs, seed)
        screening = Screening(machine.measurements, machine, lambda name: True, machine.clock, machine.rng)
        screening.process_run(list(costs), 0.5, 20)
        return min(set(costs) - screening.dropped, key=screening.score)

    costs = {"base": spiky(0.05, 0.2, 0.15), "rival": steady(0.1)}
    assert Counter(leader(costs, seed) for seed in range(40))["rival"] >= 38


def draw(cost, rng, runs, calls, luck):
    factors = [math.exp(rng.gauss(0, luck)) for _ in range(runs)]
    return [[cost(rng) * factor for _ in range(calls)] for factor in factors]


def misses(statistic, base, rival, runs, calls, luck, trials):
    rng = random.Random(0)
    ours, theirs = (statistic(np.ravel(draw(cost, rng, 40_000, 1, luck))) for cost in (rival, base))
    sides = ([draw(cost, rng, runs, calls, luck) for cost in (rival, base)] for _ in range(trials))
    return sum(not (r := pooled_ratio(statistic, *each, 0.04)).low <= ours / theirs <= r.high for each in sides)


@pytest.mark.parametrize(
    ("statistic", "base", "rival", "runs", "calls", "luck"),
    [
        (P95, *WORSE_TAIL.values(), 25, 4, 0.02),
        (P95, *WORSE_TAIL.values(), 4, 50, 0.02),
        (P95, steady(1), steady(1), 3, 50, 0.05),
        (P95, steady(1), steady(1), 10, 20, 0.05),
        (P95, steady(1), skewed(1), 5, 30, 0.02),
        (fmean, steady(0.1), spiky(0.07, 0.5, 0.1), 30, 4, 0.02),
    ],
)
def test_the_interval_covers_the_truth(statistic, base, rival, runs, calls, luck):
    assert misses(statistic, base, rival, runs, calls, luck, 200) <= stats.binom.ppf(0.99, 200, 0.05)


def test_the_percentiles_interval_agrees_with_scipy():
    times = [2 + math.sin(n) for n in range(300)]
    ours = P95.log_interval(times, 0.04).exp()
    assert (ours.low, ours.high) == pytest.approx(stats.quantile_test(times, p=0.95).confidence_interval(0.96))
