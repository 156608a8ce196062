"""The intervals hold their 95% on seeded noise, early stops and several variants included."""

import math

import pytest
from scipy import stats

from perflab.timing.intervals import judge, mean_interval, median_interval
from tests.support import simulation
from tests.support.simulation import NOISES, race_code, race_processes

TRIALS = 200
# A method that misses 5% of the time stays under this count in 99 of 100 sets of trials.
MOST_MISSES = stats.binom.ppf(0.99, TRIALS, 0.05)


def ratios(measurements):
    steady = measurements.steady()
    return [steady.ratio(name, measurements.alpha) for name in measurements.variants[1:]]


def misses(races, truth):
    return sum(any(not ratio.low <= truth <= ratio.high for ratio in ratios(measurements)) for measurements in races)


def normal_luck(rng):
    return rng.gauss(0, 0.025)


def rare_bad_luck(rng):
    return rng.gauss(0, 0.005) + 0.1 * (rng.random() < 0.15)


@pytest.mark.system
@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("truth", [1.0, 1.3])
def test_code_intervals_cover_the_truth(noise, truth):
    races = [race_code({"a": 5e-3, "b": 5e-3 * truth}, noise, seed) for seed in range(TRIALS)]
    assert misses(races, truth) <= MOST_MISSES


@pytest.mark.parametrize("noise", NOISES)
def test_three_rounds_of_slow_code_cover_it_too(noise):
    assert misses([race_code({"a": 10.0, "b": 10.0}, noise, seed) for seed in range(TRIALS)], 1) <= MOST_MISSES


def test_early_stops_keep_the_error_rate():
    races = [race_code({"a": 5e-3, "b": 5e-3}, simulation.steady, seed, 4, margin=0.012) for seed in range(TRIALS)]
    assert sum(measurements.ended == "clear" for measurements in races) > TRIALS / 2
    assert misses(races, 1) <= MOST_MISSES


def test_eight_variants_together_miss_no_more_than_one():
    costs = dict.fromkeys("abcdefgh", 3e-3)
    assert misses([race_code(costs, simulation.bursts, seed) for seed in range(TRIALS)], 1) <= MOST_MISSES


@pytest.mark.system
@pytest.mark.parametrize("noise", [simulation.drift, simulation.bursts, simulation.heavy_tails])
@pytest.mark.parametrize("luck", [normal_luck, rare_bad_luck])
@pytest.mark.parametrize("together", [True, False])
def test_process_intervals_cover_the_truth(noise, luck, together):
    costs = {"a": 0.04, "b": 0.044}
    races = [race_processes(costs, noise, luck, seed, together=together) for seed in range(TRIALS)]
    assert misses(races, 1.1) <= MOST_MISSES


@pytest.mark.system
def test_the_luck_of_one_copy_of_the_code_is_not_called_a_difference(monkeypatch):
    def differences():
        luck = {"luck": lambda rng: math.exp(rng.gauss(0, 0.01))}
        races = [race_code({"a": 2e-3, "b": 2e-3}, simulation.steady, seed, **luck) for seed in range(TRIALS)]
        return sum(judge(ratios(measurements)[0], 0.005) in ("faster", "slower") for measurements in races)

    assert differences() <= MOST_MISSES
    monkeypatch.setattr("perflab.timing.rounds._COPIES", 1)
    assert differences() > 3 * MOST_MISSES


def test_an_interval_over_rounds_would_not_cover_processes():
    races = [
        race_processes({"a": 0.04, "b": 0.04}, simulation.steady, normal_luck, seed, start_s=5)
        for seed in range(TRIALS)
    ]
    for measurements in races:
        measurements.by_process = False
    assert misses(races, 1) > 3 * MOST_MISSES


def test_real_changes_are_found():
    code = [race_code({"a": 1e-3, "b": 1.01e-3}, simulation.steady, seed) for seed in range(40)]
    assert sum(judge(ratios(measurements)[0], 0.005) == "slower" for measurements in code) >= 38
    costs = {"a": 0.04, "b": 0.038}
    models = [race_processes(costs, simulation.drift, lambda rng: rng.gauss(0, 0.01), seed, 10) for seed in range(40)]
    assert sum(judge(ratios(measurements)[0], 0.02) == "faster" for measurements in models) >= 36


def test_the_intervals_agree_with_scipy():
    values = [math.sin(n) for n in range(41)]
    mean, median = mean_interval(values, 0.05), median_interval(values, 0.05)
    assert (mean.low, mean.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert (median.low, median.high) == tuple(stats.quantile_test(values).confidence_interval())
