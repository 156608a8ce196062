"""A fake clock, and machines whose noise is seeded."""

import math
import random

from perflab.core.awaiting import drive
from perflab.timing.measurements import Measurements
from perflab.timing.process_races import ProcessRace
from perflab.timing.rounds import CodeRace
from perflab.timing.turns import Timing


class Clock:
    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now


def steady(rng):
    return lambda now: math.exp(rng.gauss(0, 0.02))


def drift(rng):
    slope = rng.uniform(-0.6, 0.6)
    return lambda now: math.exp(slope * math.sin(now) + rng.gauss(0, 0.02))


def bursts(rng):
    state = {"until": 0.0, "busy": False}

    def factor(now):
        while now > state["until"]:
            state["busy"] = not state["busy"]
            state["until"] += rng.expovariate(1 / 0.03)
        return math.exp(rng.gauss(0.7, 0.3) if state["busy"] else rng.gauss(0, 0.02))

    return factor


def heavy_tails(rng):
    return lambda now: 1 + min(50, 0.03 * rng.paretovariate(1.1))


def every_other_call(rng):
    calls = iter(range(10**9))
    return lambda now: math.exp(0.03 * (next(calls) % 2) + rng.gauss(0, 0.02))


NOISES = [steady, drift, bursts, heavy_tails, every_other_call]


class Simulated:
    """A benchmark that only moves the clock, by `cost(calls so far)` a call. Each copy has its own `luck()`."""

    def __init__(self, clock, cost, noise=lambda now: 1, luck=lambda: 1):
        self.clock, self.noise, self.luck, self.calls = clock, noise, luck, 0
        self.cost = cost if callable(cost) else lambda calls: cost

    def prepare(self):
        return lambda: self.loop(False)([None])

    def needs_await(self, outcome):
        return False

    def loop(self, awaited):
        luck = self.luck()

        def run(items):
            count = sum(1 for _ in items)
            self.clock.now += count * self.cost(self.calls) * self.noise(self.clock.now) * luck
            self.calls += count

        return run


def race_code(costs, noise=None, seed=0, budget=1.0, margin=0.005, luck=lambda rng: 1):
    clock, rng = Clock(), random.Random(seed)
    machine = noise(rng) if noise else lambda now: 1
    benchmarks = {name: Simulated(clock, cost, machine, lambda: luck(rng)) for name, cost in costs.items()}
    race = CodeRace(benchmarks, budget, margin, clock=clock, cpu_clock=clock, rng=rng)
    drive(race.run())
    return race.measurements


def race_processes(costs, noise, luck, seed, budget=5.0, margin=0.02, together=True, start_s=0.6, cold_turns=None):
    """Each process is slower or quicker for life, by `luck(rng)` in logarithms. Its `cold_turns` take twice as long."""
    clock, rng = Clock(), random.Random(seed)
    machine = noise(rng)

    def start(name):
        cost = costs[name] * math.exp(luck(rng))
        cold = [2] * (cold_turns or {}).get(name, 0)

        def play(round):
            seconds = cost * machine(clock.now) * (cold.pop() if cold else 1)
            clock.now += seconds
            return [Timing([seconds], seconds)]

        return play

    def start_group(names):
        for group in [names] if together else [[name] for name in names]:
            clock.now += start_s
            yield {name: start(name) for name in group}

    measurements = Measurements(list(costs), by_process=True)
    ProcessRace(measurements, start_group, budget, margin, clock=clock, rng=rng).run()
    return measurements
