import itertools
import random

import numpy as np
import pytest

from perflab.runner.mixes import coverage, crossovers, mix_tables, overloads
from perflab.timing.load import Load
from perflab.timing.measurements import Measurements, Turn
from perflab.timing.process_races import ProcessRace
from perflab.timing.tables import race_tables
from perflab.timing.turns import Timing
from perflab.workloads.samples.mix import Samples
from perflab.workloads.traffic import Traffic


def of_lengths(lengths):
    samples = Samples()
    for length in lengths:
        samples.add({"ids": np.zeros((1, length))})
    return samples


def raced(samples, costs, budget=100.0):
    """Each variant takes what its cost says of a sample's size, on a clock of the test's own."""
    load, now, rng = Load(mix=len(samples)), [0.0], random.Random(0)
    measurements = Measurements(list(costs), by_process=True, statistic=load.statistic, load=load)
    traffic = Traffic(1, None, samples.order, lambda number: {})

    def turn(name):
        numbers = traffic.requests(name, ()).samples
        times = [costs[name](samples.sizes[each]) * rng.uniform(0.99, 1.01) for each in numbers]
        now[0] += sum(times)
        traffic.served(name, timing := Timing(times, 0.0, samples=numbers))
        return [timing]

    def group(names):
        traffic.begin_process_run()
        now[0] += 0.1
        yield {name: lambda round, name=name: turn(name) for name in names}

    ProcessRace(measurements, group, budget, 0.02, clock=lambda: now[0], rng=rng).run()
    tables = race_tables(measurements, 0.02)
    return tables | mix_tables(tables["samples"], samples, list(costs), 0.02)


def test_the_figures_are_those_of_the_whole_mix():
    lengths = [5] * 40 + list(range(10, 130, 8))
    tables = raced(of_lengths(lengths), {"a": lambda size: size / 1e4, "b": lambda size: size / 2e4})
    row = tables["summary"].iloc[0]
    expected = np.quantile(np.repeat(lengths, 10), [0.5, 0.95]) / 1e4
    assert [row["median_s"], row["p95_s"]] == pytest.approx(expected, rel=0.02)
    assert row["throughput_per_s"] == pytest.approx(1e4 / np.mean(lengths), rel=0.01)
    assert tables["summary"]["ratio"][1] == pytest.approx(0.5, rel=0.01)
    assert not tables["samples"]["warmup"].any()
    assert not coverage(tables["mix"], len(lengths))


def test_a_variant_that_wins_on_short_inputs_and_loses_on_long_ones():
    costs = {"a": lambda size: (20 + size) / 1e4, "b": lambda size: size**2 / 3e5}
    tables = raced(of_lengths(range(1, 91)), costs)
    assert tables["summary"]["verdict"][1] == "slower"
    (said,) = crossovers(tables["sizes"], "ids")
    assert said.startswith("'b' wins on smaller inputs and loses on larger ones")
    assert "1 to 30 values in ids" in said


def test_a_mix_that_outlasts_the_budget_is_still_evenly_timed():
    lengths = list(itertools.islice(itertools.cycle(range(1, 101)), 5000))
    tables = raced(of_lengths(sorted(lengths)), {"a": lambda size: size / 1e4}, budget=1)
    assert tables["summary"]["median_s"][0] == pytest.approx(50 / 1e4, rel=0.05)
    assert "of the 5,000 samples" in coverage(tables["mix"], 5000)[0]


@pytest.mark.parametrize(("rate", "served", "said"), [(10, 10, []), (95, 95, ["barely"]), (200, 100, ["can't"])])
def test_a_rate_that_is_too_high(rate, served, said):
    turns = [Turn("a", run, run, 0, [0.01, 0.03], 1, 0, waits=[0, 0.02]) for run in range(3)]
    frame = race_tables(Measurements(["a"], True, turns, load=Load("p95", 1, rate)), 0.02)["summary"]
    assert [frame[key][0] for key in ("throughput_per_s", "wait_s")] == pytest.approx([served, 0.01])
    assert [each.split()[1] for each in overloads(frame, rate)] == said
