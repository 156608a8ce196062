"""Races against the wall clock, and screening, on simulated processes."""

import math
import random
from collections import Counter
from statistics import fmean

import pytest
from scipy import stats

from perflab.timing.intervals import FINAL_ALPHA
from perflab.timing.measurements import Measurements
from perflab.timing.process_races import DeadlineRace
from perflab.timing.screening import Screening
from perflab.timing.tables import race_tables
from perflab.timing.turns import Timing
from tests.support.simulation import Clock

LOAD_S = 0.5


class Machine:
    """`costs` gives each variant's seconds a call, or a function of a generator for them."""

    def __init__(self, costs, seed=0, luck=0.02, pace=lambda process_run: 1, lucks=None):
        self.costs, self.lucks, self.pace = costs, dict.fromkeys(costs, luck) | (lucks or {}), pace
        self.clock, self.rng, self.process_runs = Clock(), random.Random(seed), []

    def __call__(self, names):
        self.process_runs.append(set(names))
        self.clock.now += LOAD_S * len(names)
        yield {name: self._sampler(self.costs[name], self.lucks[name]) for name in names}

    def _sampler(self, cost, luck):
        factor = math.exp(self.rng.gauss(0, luck)) * self.pace(len(self.process_runs))

        def play(round):
            times = [(cost(self.rng) if callable(cost) else cost) * factor * self.rng.uniform(1, 1.05) for _ in "12"]
            self.clock.now += sum(times)
            return [Timing(times, 0.0)]

        return play

    def race(self, seconds, brief=(), **terms):
        measurements = Measurements(list(self.costs), by_process=True, **terms)
        DeadlineRace(measurements, self, seconds, 0.02, brief=brief, clock=self.clock, rng=self.rng).run()
        return race_tables(measurements, 0.02)["summary"].set_index("variant")

    def screening(self, may_win=lambda name: True):
        return Screening(Measurements([], by_process=True), self, may_win, self.clock, self.rng)


def test_a_clear_loser_leaves_and_the_time_goes_to_the_close_one():
    machine = Machine({"base": 0.01, "far": 0.03, "near": 0.0105, "twin": 0.01})
    frame = machine.race(90, brief=["twin"])
    process_runs = {name: sum(name in process_run for process_run in machine.process_runs) for name in machine.costs}
    assert list(frame.loc[["far", "near"], "verdict"]) == ["slower", "slower"]
    assert process_runs["twin"] == 3
    assert process_runs["far"] < process_runs["near"] == process_runs["base"]
    assert machine.clock.now <= 90


def test_the_fewest_process_runs_run_however_short_the_time():
    machine = Machine({"base": 0.01, "other": 0.02})
    assert machine.race(0).loc["other", "ratio_low"] > 1
    assert len(machine.process_runs) == 3


def test_leaving_early_keeps_the_error_rate():
    costs = {"base": 0.05, **{f"same {n}": 0.05 for n in range(4)}}
    races = [Machine(costs, seed, luck=0.05).race(40) for seed in range(60)]
    assert sum(frame["verdict"].isin(["faster", "slower"]).any() for frame in races) <= 5


@pytest.mark.system
def test_among_many_alike_the_time_goes_to_the_notable_one_and_the_error_rate_holds():
    costs = {"base": 0.1, "worth": 0.106, **{f"same {n}": 0.1 for n in range(10)}}
    machines = [Machine(costs, seed, luck=0.025) for seed in range(40)]
    called = [machine.race(70, alike=True)["verdict"].isin(["faster", "slower"]) for machine in machines]
    assert sum(each["worth"] for each in called) >= 30
    assert sum(each.drop("worth").any() for each in called) <= 3
    assert all(min(map(len, machine.process_runs)) <= 5 for machine in machines)


def test_a_variant_is_set_against_its_own_base():
    frame = Machine({"base": 0.01, "half": 0.005, "off": 0.01}).race(30, against={"off": "half"})
    assert frame.loc["off", "ratio"] == pytest.approx(2, rel=0.1)


def test_the_statistic_decides():
    costs = {"steady": 0.01, "spiky": lambda rng: 0.1 if rng.random() < 0.15 else 0.005}
    assert Machine(costs).race(40).loc["spiky", "verdict"] == "faster"
    assert Machine(costs).race(40, statistic=fmean).loc["spiky", "verdict"] == "slower"


def test_screening_compares_process_runs_that_ran_at_different_paces():
    screening = Machine(
        {"a": 0.01, "b": 0.009, "c": 0.008}, luck=0, pace=lambda process_run: 2**process_run
    ).screening()
    screening.process_run(["a", "b"], 1)
    screening.process_run(["b", "c"], 1)
    assert math.exp(screening.score("c") - screening.score("a")) == pytest.approx(0.8, rel=0.05)


def test_a_later_process_run_mends_the_scores_of_all_who_met_an_unlucky_leader():
    machine = Machine({"leader": 0.01, "a": 0.01, "b": 0.01}, luck=0)
    screening = machine.screening()
    screening.process_run(["leader"], 1)
    machine.costs["leader"] = 0.0112
    screening.process_run(["leader", "a", "b"], 1)
    flattered = screening.score("b") - screening.score("leader")
    machine.costs["leader"] = 0.01
    for _ in range(4):
        screening.process_run(["leader", "a"], 1)
    assert flattered < -0.1 < -0.08 < screening.score("b") - screening.score("leader")


def test_screening_drops_losers_but_not_for_being_slower_than_one_that_cannot_win():
    screening = Machine({"a": 0.01, "b": 0.0101, "slow": 0.02, "wrong": 0.001}).screening(lambda name: name != "wrong")
    screening.process_run(["a", "b", "slow", "wrong"], 2)
    turns = [turn.variant for turn in screening.measurements.turns]
    assert screening.dropped == {"slow", "wrong"}
    assert turns.count("slow") == 3 < turns.count("a")
    assert screening.score("wrong") < screening.score("a") < screening.score("slow")


def miss_rates(seconds, trials):
    """Of a variant whose processes are three times as noisy as those of seven others, and of those."""
    costs = dict.fromkeys(["base", "noisy", *"abcdefg"], 0.15)
    misses = Counter()
    for seed in range(trials):
        machine = Machine(costs, seed, luck=0.02, lucks={"noisy": 0.06})
        measurements = Measurements(list(costs), by_process=True, alike=True)
        DeadlineRace(measurements, machine, seconds, 0.02, clock=machine.clock, rng=machine.rng).run()
        steady = measurements.steady()
        for name in measurements.variants[1:]:
            ratio = steady.ratio(name, measurements.retired.get(name, measurements.alpha))
            misses[name == "noisy"] += not ratio.low <= 1 <= ratio.high
    return misses[True] / trials, misses[False] / trials / 7


@pytest.mark.parametrize(("seconds", "trials"), [(0, 600), pytest.param(30, 600, marks=pytest.mark.system)])
def test_a_noisy_variant_among_quiet_ones_is_missed_no_more_often_than_stated(seconds, trials):
    noisy, others = miss_rates(seconds, trials)
    stated = FINAL_ALPHA / 8
    assert noisy <= stats.binom.ppf(0.99, trials, stated) / trials
    assert others <= stats.binom.ppf(0.99, 7 * trials, stated) / (7 * trials)
