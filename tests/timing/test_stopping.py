"""A race of processes ends when its answer is in, and spends its budget on the rows that are open."""

import math
from collections import Counter

import pytest
from scipy import stats

from perflab.timing.intervals import Estimate, judge, trimmed_interval
from perflab.timing.outcome import race_findings
from perflab.timing.tables import race_tables
from tests.support import simulation
from tests.support.simulation import race_processes


def race(costs, luck=0.02, seed=0, **options):
    return race_processes(costs, simulation.steady, lambda rng: rng.gauss(0, luck), seed, **{"start_s": 0.2} | options)


def verdicts(measurements):
    return list(race_tables(measurements, 0.02)["summary"]["verdict"])


@pytest.mark.parametrize("budget", [5, 600])
def test_a_clear_difference_takes_a_second_whatever_the_budget(budget):
    for seed in range(10):
        measurements = race({"a": 0.02, "b": 0.01}, seed=seed, budget=budget)
        assert (verdicts(measurements)[1], measurements.ended) == ("faster", "clear")
        assert measurements.spent_s < 1


@pytest.mark.parametrize("luck", [0.005, 0.15])
def test_a_lone_variant_stops_when_it_is_steady(luck):
    assert max(race({"a": 0.01}, luck, seed, budget=60).spent_s for seed in range(20)) < 4


def test_a_settled_row_leaves_its_time_to_the_open_one():
    measurements = race({"a": 0.02, "quick": 0.005, "close": 0.0203}, luck=0.03)
    runs = Counter(name for name, _ in {(turn.variant, turn.process_run) for turn in measurements.turns})
    assert runs["a"] == runs["close"] > 4 * runs["quick"]
    assert 5 <= measurements.spent_s < 5.05


def test_process_runs_outlast_a_long_warm_up():
    measurements = race({"a": 0.02, "b": 0.02}, luck=0.002, cold_turns={"b": 5})
    assert race_tables(measurements, 0.02)["summary"]["ratio"][1] == pytest.approx(1, abs=0.02)


def test_advice_after_an_interrupt_rests_on_the_time_spent():
    measurements = race({"a": 0.02, "b": 0.02}, luck=0.04, budget=2)
    ended = race_findings(measurements, race_tables(measurements, 0.02), 2, 0.02)
    measurements.ended = "interrupt"
    cut = race_findings(measurements, race_tables(measurements, 0.02), 600, 0.02)
    assert [each for each in cut if "--budget" in each] == [each for each in ended if "--budget" in each] != []


@pytest.mark.system
@pytest.mark.parametrize("budget", [0.5, 5])
def test_identical_variants_are_called_different_in_under_one_race_in_forty(budget):
    found = Counter(verdicts(race({"a": 0.04, "b": 0.04}, 0.1, seed, budget=budget))[1] for seed in range(400))
    assert found["faster"] + found["slower"] <= 10


def test_a_change_of_just_the_margins_size_is_found():
    found = Counter(verdicts(race({"a": 0.03, "b": 0.0306}, 0.01, seed, budget=10))[1] for seed in range(20))
    assert found["slower"] >= 16
    assert [judge(Estimate(1.019, 1.012, 1.026), 0.02, leeway) for leeway in (0, 0.25)] == ["unclear", "slower"]
    assert judge(Estimate(1.017, 1.015, 1.019), 0.02, 0.25) == "same"


def test_the_trimmed_interval_ignores_a_wild_process_and_is_near_scipys():
    values = [math.sin(n) for n in range(40)]
    found = trimmed_interval(values, 0.05)
    assert found.value == pytest.approx(stats.trim_mean(values, 0.2))
    assert (found.low, found.high) == pytest.approx(tuple(stats.mstats.trimmed_mean_ci(values)), abs=0.01)
    assert trimmed_interval([1000 if each == max(values) else each for each in values], 0.05) == found
