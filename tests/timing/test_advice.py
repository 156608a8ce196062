import re

import pytest

from perflab.timing.outcome import busy_machine, race_findings, too_many_threads
from perflab.timing.tables import race_tables
from tests.support import simulation
from tests.support.simulation import race_code


def findings(costs, noise=simulation.steady, seed=0, budget=1.0, margin=0.005):
    measurements = race_code(costs, noise, seed, budget, margin)
    return " ".join(race_findings(measurements, race_tables(measurements, margin), budget, margin))


@pytest.mark.parametrize("noise", [simulation.steady, simulation.heavy_tails])
def test_ordinary_noise_raises_no_finding(noise):
    assert [findings({"a": 1e-3, "b": 2e-3}, noise, seed) for seed in range(30)] == [""] * 30


def test_drift_names_the_variant_that_moved():
    text = findings({"a": 1e-3, "grows": lambda calls: 1e-3 * (1 + calls / 400)})
    assert re.search(r"drifted during the run: 'grows' by \+\d+%\.", text)
    assert "humps" not in text


def test_two_humps_are_located():
    text = findings({"a": lambda calls: 4e-3 if calls % 4 == 0 else 1e-3})
    assert re.search(r"bimodal: 'a' near 1\.0 ms and, 2\d% of the time, near 4\.0 ms", text)


def test_the_budget_advised_for_an_unclear_race_mostly_decides_it():
    costs, decided = {"a": 5e-3, "b": 5e-3}, []
    for seed in range(40):
        if advice := re.search(r"--budget ([\d.]+\d|\d)", findings(costs, seed=seed)):
            decided.append("unclear" not in findings(costs, seed=seed + 100, budget=float(advice[1])))
    assert len(decided) > 20
    assert sum(decided) >= 0.75 * len(decided)


def test_overrunning_the_budget_is_explained():
    assert "past the budget" in findings({"a": 10.0})


def test_a_busy_machine_and_crowded_cores():
    assert "1.0 of 2 cores" in busy_machine(1.0, 2)[0]
    assert busy_machine(1.0, 64) == too_many_threads("a", 2, 2.0, "") == too_many_threads("a", 1, 0.5, "") == []
    assert "8 threads on the 1.5 cores" in too_many_threads("a", 8, 1.5, "Try {}.")[0]
