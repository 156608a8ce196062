"""A search, and then a fresh race of its best set-up against the default, which alone decides."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from perflab.accuracy.rounding import EXACT_TOLERANCE
from perflab.commands.tune.goals import Goal, Judge, Metric, allows_loss, for_tuning
from perflab.commands.tune.handover import hand_over, output_for
from perflab.commands.tune.moves import Moves
from perflab.commands.tune.result import add_search
from perflab.commands.tune.search import Search
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.engines.protocol import Engine
from perflab.models.files import digests_of, setup_digest
from perflab.runner.context import Workshop
from perflab.runner.fixture import Fixture, RacePlan
from perflab.runner.group import WorkerGroup
from perflab.runner.results import race_result
from perflab.timing.advice import failure_findings, overrun
from perflab.timing.deadline import DeadlineRace
from perflab.timing.measurements import Measurements
from perflab.timing.outcome import Outcome
from perflab.workloads.inputs.shapes import shapes_of

_SHARE_FOR_SEARCH, _SHARE_OF_GRACE = 0.62, 0.15
_HANDOVER_S = 1.0


@dataclass(frozen=True)
class TunePlan:
    """The race's one variant is the default, and its budget is wall time. Empty `engines` or `threads` mean any."""

    race: RacePlan
    goal: Goal
    engines: Sequence[Engine]
    threads: Sequence[int]
    static: bool
    metric: Metric | None
    output: object


def tune_model(plan: TunePlan, shop: Workshop, deliver: Callable[[Result], object]) -> None:
    """After an interrupt, what was found is delivered, but the answer is the default unless another was confirmed."""
    began, race = time.monotonic(), plan.race
    output_for(race, plan.output, ".onnx", shop).check()
    if race.samples and race.inputs is None and not race.shapes:
        race = dataclasses.replace(race, inputs=race.samples[0])
    lossy, given = allows_loss(race.terms, plan.metric), race.terms.tolerance if race.terms else None
    race = dataclasses.replace(race, terms=for_tuning(race.terms, plan.metric))
    moves = Moves(shop, race.variants[0], plan.goal, plan.threads, plan.static, lossy)
    # Quantising takes long, and can share the machine with what is not timed.
    if not shop.staging.lives(race.model) and (quantised := next(moves.with_lossy_passes(moves.default), None)):
        shop.rewrite_ahead(quantised)
    fixture = Fixture(race, shop)
    judge = Judge(fixture, plan.metric, EXACT_TOLERANCE if given is None else given)
    default, reference = fixture.ready(race.variants[0]), fixture.reference
    samples = reference.cases[1:] if reference and reference.samples else ()
    one_size = all(shapes_of(each.values) == shapes_of(fixture.feed.values) for each in samples)
    moves = dataclasses.replace(moves, default=default.variant, static=plan.static and one_size)
    search, digests = Search(fixture, moves, judge), digests_of(race.variants, shop)
    fingerprints = fixture.fingerprints()

    def finish(outcome: Outcome, group: WorkerGroup) -> None:
        result = race_result("tune", outcome, group, fixture, [])
        failed = failure_findings(outcome.measurements)
        result.findings[:] = failed + [each for each in result.findings if each not in outcome.findings]
        winner = add_search(result, search, group.members)
        result.tables["fingerprints"] = fingerprints
        result.meta |= {"output": None, "code": None}
        try:
            if outcome.measurements.ended != "interrupt":
                result.meta |= hand_over(winner, plan.race, plan.output, shop)
        except PerflabError as error:
            result.findings.insert(0, f"The winner was not handed over. {error}")
        took_s = time.monotonic() - began
        result.findings += overrun(outcome.measurements, took_s, race.budget)
        result.meta |= {"wall_s": took_s, "digests": digests}
        deliver(result)

    try:
        seconds = _SHARE_FOR_SEARCH * race.budget - (time.monotonic() - began)
        search.run(plan.engines, seconds, _SHARE_OF_GRACE * race.budget)
    except KeyboardInterrupt:
        name = default.variant.name
        if turns := [turn for turn in search.screening.measurements.turns if turn.variant == name]:
            measurements = Measurements([name], by_process=True, turns=turns, ended="interrupt")
            finish(
                Outcome(measurements, race.budget, race.margin),
                search.group_for({name: search.members[name]}, measurements),
            )
        raise
    members = {default.variant.name: default}
    members |= {best.variant.name: fixture.ready(best.variant) for best in search.ranking()[:1]}
    for each in members.values():
        each.digest = setup_digest(each.variant, each.file, shop)
    measurements = Measurements(list(members), by_process=True, statistic=plan.goal.statistic)
    group, outcome = search.group_for(members, measurements), Outcome(measurements, race.budget, race.margin)
    left_s = race.budget - (time.monotonic() - began) - _HANDOVER_S

    def report(done: float, doing: str) -> None:
        shop.progress.show(_SHARE_FOR_SEARCH + done * (1 - _SHARE_FOR_SEARCH), f"confirming, {doing}")

    with outcome.watch(lambda: finish(outcome, group)), shop.suspended():
        DeadlineRace(measurements, group, left_s, race.margin, report).run()
