"""How a race of code is run, on a fake clock."""

import math

import pytest

from perflab.timing.intervals import Estimate, judge
from perflab.timing.measurements import Measurements, Turn
from perflab.timing.tables import race_tables
from tests.support import simulation
from tests.support.simulation import race_code, race_processes


def tables(*arguments, **keywords):
    return race_tables(race_code(*arguments, **keywords), 0.005)


@pytest.mark.parametrize(
    ("ratio", "verdict"),
    [
        ((0.9, 0.85, 0.99), "faster"),
        ((1.1, 1.01, 1.2), "slower"),
        ((1.01, 1.005, 1.015), "same"),
        ((1.01, 1.005, 1.03), "unclear"),
        ((1.1, 0.99, 1.2), "unclear"),
        ((2.0, math.nan, math.nan), "unclear"),
    ],
)
def test_verdicts(ratio, verdict):
    assert judge(Estimate(*ratio), 0.02) == verdict


@pytest.mark.parametrize(("cost", "batch"), [(5e-8, 16384), (1e-5, 64), (1e-3, 1), (10.0, 1)])
def test_batches_make_a_sample_half_a_millisecond_or_one_call(cost, batch):
    found = tables({"a": cost}, budget=0.1)
    assert set(found["samples"]["calls"]) == {batch}
    assert found["summary"]["median_s"][0] == pytest.approx(cost)
    assert found["summary"]["throughput_per_s"][0] == pytest.approx(1 / cost)


def test_slow_code_runs_four_times_and_still_gets_a_verdict():
    summary = tables({"a": 10.0, "b": 5.0}, simulation.steady)["summary"]
    assert (list(summary["samples"]), list(summary["verdict"])) == ([3, 3], ["baseline", "faster"])


def test_the_first_call_and_warm_up_are_kept_apart():
    found = tables({"a": 1e-3, "b": lambda calls: 0.5 if calls == 0 else 3e-3 if calls <= 30 else 1e-3})
    row, samples = found["summary"].iloc[1], found["samples"]
    assert (row["first_s"], row["p99_s"], row["verdict"]) == (pytest.approx(0.5), pytest.approx(1e-3), "same")
    assert set(samples.loc[samples["warmup"], "round"]) == set(range(30))


@pytest.mark.parametrize(("slow_start", "low"), [({"a": 2, "b": 2}, 0.96), ({"a": 2, "b": 1}, 0.9)])
def test_cold_rounds_count_towards_the_ratio_only_if_they_hit_both_sides_alike(slow_start, low):
    measurements = Measurements(["a", "b"], by_process=False)
    for n in range(100):
        noise = {"a": 1, "b": (1 + (n % 2 * 2 - 1) * (0.04 if n < 70 else 0.1))}
        measurements.turns += [Turn(v, 0, n, 0, [noise[v] * (slow_start[v] if n < 70 else 1)], 1, 0) for v in "ab"]
    steady = measurements.steady()
    assert len(steady.cold_rounds) == 70
    assert steady.ratio("b", 0.05).low == pytest.approx(low)


def test_code_that_warms_up_a_lot_gets_a_larger_batch():
    samples = tables({"a": lambda calls: 1e-2 if calls < 4 else 1e-6})["samples"]
    assert samples["calls"].iloc[-1] * 1e-6 > 5e-5


def test_every_round_has_every_variant_in_a_varying_order():
    samples = tables(dict.fromkeys("abc", 1e-3), simulation.steady)["samples"]
    assert set(samples.groupby("round")["variant"].sum()) == {"abc", "acb", "bac", "bca", "cab", "cba"}


def test_a_clear_answer_stops_early_and_a_doubtful_one_uses_the_budget():
    clear = race_code({"a": 1e-3, "b": 2e-3}, simulation.steady, budget=10)
    doubtful = race_code({"a": 1e-3, "b": 1.005e-3}, simulation.steady, budget=2)
    assert (clear.ended, doubtful.ended) == ("clear", "budget")
    assert clear.spent_s < 0.3
    assert 2 <= doubtful.spent_s < 2.01


def test_processes_get_fresh_process_runs_within_the_budget():
    measurements = race_processes(
        {"a": 0.01, "b": 0.01}, simulation.steady, lambda rng: rng.gauss(0, 0.05), 0, budget=10, start_s=5
    )
    assert {turn.process_run for turn in measurements.turns} == set(range(10))
    assert 10 <= measurements.spent_s < 10.05


def test_percentiles_are_those_of_the_samples():
    row = tables({"a": lambda calls: 1e-3 * (1 + calls % 100 / 100)}, budget=3, margin=0)["summary"].iloc[0]
    assert list(row[["median_s", "p90_s", "p95_s", "p99_s"]]) == pytest.approx([1.5e-3, 1.9e-3, 1.95e-3, 1.99e-3], 0.01)


@pytest.mark.parametrize(("slow_starts", "cold"), [((3, 3, 4), 9), ((0, 5, 0), 0)])
def test_a_models_warm_up_is_what_recurs_in_its_process_runs(slow_starts, cold):
    measurements = Measurements(["a"], by_process=True)
    for process_run, slow in enumerate(slow_starts):
        measurements.turns += [
            Turn("a", process_run, process_run * 20 + n, 0, [2 if n < slow else 1], 1, 0) for n in range(20)
        ]
    assert len(measurements.steady().cold_rounds) == cold
