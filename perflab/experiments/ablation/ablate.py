"""One race of the baseline and of each removal."""

import time
from collections.abc import Callable

from perflab.core.result import Result
from perflab.experiments.ablation.removals import Survey
from perflab.experiments.ablation.report import ablation_result
from perflab.experiments.racing.fixture import Fixture, RacePlan
from perflab.experiments.racing.race_report import race_result
from perflab.experiments.workshop import Workshop
from perflab.timing.deadline import DeadlineRace
from perflab.timing.measurements import Failure, Measurements
from perflab.timing.outcome import Outcome

_TIMED_LOADS = 2


def ablate_model(plan: RacePlan, shop: Workshop, deliver: Callable[[Result], object]) -> None:
    """The plan's budget is wall time. An interrupt delivers what there is."""
    began = time.monotonic()
    fixture = Fixture(plan, shop)
    survey = Survey(shop, [fixture.enter(plan.variants[0]).variant])
    survey.take()
    removals = [*survey.singles, *survey.teams]
    members = {base.name: fixture.ready(base) for base in survey.bases}
    members |= {each.variant.name: (fixture.enter if each.fault else fixture.ready)(each.variant) for each in removals}
    shop.shut_down()
    measurements = Measurements(
        list(members), by_process=True, against={each.variant.name: each.base.name for each in removals}
    )
    measurements.alike = True
    measurements.failures |= {each.variant.name: Failure(each.fault) for each in removals if each.fault}
    group = fixture.group(members, measurements)
    group.timed_loads = _TIMED_LOADS
    outcome = Outcome(measurements, plan.budget, plan.margin)

    def finish() -> None:
        race = race_result("ablate", outcome, group, fixture, [])
        deliver(ablation_result(race, survey, outcome, plan.budget, time.monotonic() - began))

    # More process runs would only measure noise where the engine executes the same graph.
    brief = [each.variant.name for each in removals if each.same_graph]
    left_s = plan.budget - (time.monotonic() - began) if removals else 0
    with outcome.watch(finish):
        DeadlineRace(measurements, group, left_s, plan.margin, shop.progress.show, brief).run()
