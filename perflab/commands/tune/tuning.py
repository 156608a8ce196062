"""A search, and then a fresh race of its best set-up against the default, which alone decides."""

import dataclasses
import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from perflab.commands.shared.handing_over import hand_over, output_for
from perflab.commands.tune.goals import Goal, allows_loss
from perflab.commands.tune.moves import Moves
from perflab.commands.tune.result import with_search
from perflab.commands.tune.search import Search
from perflab.core.errors import PerflabError
from perflab.core.findings import faults
from perflab.core.result import Result, carry, extended
from perflab.engines.protocol import Engine, Settings
from perflab.models.sources import label
from perflab.runner.context import Context
from perflab.runner.fixture import Fixture, prepare_fixture
from perflab.runner.group import PreparedVariant, WorkerGroup
from perflab.runner.plan import RacePlan
from perflab.runner.results import race_result
from perflab.timing.measurements import Measurements
from perflab.timing.outcome import Outcome, against_the_clock
from perflab.timing.process_races import DeadlineRace
from perflab.workloads.inputs.shapes import shapes_of

_SHARE_FOR_SEARCH, _SHARE_OF_GRACE = 0.76, 0.08
_HANDOVER_S = 1.0


@dataclass(frozen=True)
class TunePlan:
    """The race's one variant is the default, and its budget is wall time. Empty `engines` or `threads` mean any.

    `pinned` are those of the default's settings that the search must keep.
    """

    race: RacePlan
    goal: Goal
    engines: Sequence[Engine]
    threads: Sequence[int]
    static: bool
    output: object
    pinned: Settings = dataclasses.field(default_factory=Settings)


@dataclass(frozen=True)
class Tuned:
    """`result` is that of the confirming race of the `default` and the best."""

    result: Result
    measurements: Measurements
    default: PreparedVariant
    winner: PreparedVariant
    search: Search

    @property
    def fixture(self) -> Fixture:
        return self.search.fixture

    def choices(self) -> Iterator[PreparedVariant]:
        """The winner and, after a lossy one, the best exact set-up that looked faster than the default."""
        search = self.search
        yield self.winner
        ahead = itertools.takewhile(lambda each: each.variant.name != self.default.variant.name, search.ranking())
        if search.moves.is_lossy(self.winner.variant):
            yield from filter(None, [search.sound(each for each in ahead if not search.moves.is_lossy(each.variant))])


def tune_model(plan: TunePlan, context: Context) -> Result:
    """An interrupt carries what was found, but there the answer is the default unless another was confirmed."""
    began = time.monotonic()
    output_for(plan.race, plan.output, ".onnx", context.progress).check()
    tuned, meta, problems = search_and_confirm(plan, context), {}, []
    try:
        meta = hand_over(tuned.winner, plan.race, plan.output, context)
    except PerflabError as error:
        problems = faults("not handed over", f"The winner was not handed over. {error}")
    if tuned.winner.variant.quantized and (output := meta.get("output")):
        meta |= _standing_for(output, tuned, context)
    return _on_the_clock(extended(tuned.result, {}, meta, problems), tuned.measurements, began, plan.race.budget)


def _standing_for(output: str, tuned: Tuned, context: Context) -> dict[str, Any]:
    """No flags make a quantised winner again, so its set-up names the file that was written."""
    variant, meta = dataclasses.replace(tuned.winner.variant, model=output), tuned.result.meta
    return {
        "best": meta["best"] | {"model": output},
        "variants": meta["variants"] | {variant.name: meta["variants"][variant.name] | {"model": label(output)}},
        "digests": meta["digests"] | context.cache.digests([variant]),
    }


def _on_the_clock(result: Result, measurements: Measurements, began: float, budget: float) -> Result:
    wall_s = time.monotonic() - began
    findings = against_the_clock(result.findings, measurements, wall_s, budget)
    return dataclasses.replace(result, meta=result.meta | {"wall_s": wall_s}, findings=findings)


def search_and_confirm(plan: TunePlan, context: Context) -> Tuned:
    began, race, cache = time.monotonic(), plan.race, context.cache
    moves = Moves(cache, race.variants[0], plan.goal, plan.threads, plan.static, allows_loss(race.terms), plan.pinned)
    # Quantising takes long, and can share the machine with what is not timed.
    if not cache.staging.lives(race.model) and (quantised := next(moves.with_lossy_passes(moves.default), None)):
        cache.rewrite_ahead(quantised)
    fixture = prepare_fixture(race, context)
    default, samples = fixture.ready(race.variants[0]), fixture.samples
    one_size = not samples or (samples.have_one_shape and shapes_of(samples[0]) == shapes_of(fixture.feed.values))
    search = Search(fixture, dataclasses.replace(moves, default=default.variant, static=plan.static and one_size))
    digests, fingerprints = cache.digests(race.variants), fixture.fingerprints()

    def result(outcome: Outcome, group: WorkerGroup) -> tuple[Result, PreparedVariant]:
        tuned, winner = with_search(race_result("tune", outcome, group, fixture), search, group.members)
        meta = {"output": None, "code": None, "digests": digests}
        return extended(tuned, {"fingerprints": fingerprints}, meta), winner

    def partial(outcome: Outcome, group: WorkerGroup) -> Result:
        return _on_the_clock(result(outcome, group)[0], outcome.measurements, began, race.budget)

    try:
        seconds = _SHARE_FOR_SEARCH * race.budget - (time.monotonic() - began)
        search.run(plan.engines, seconds, _SHARE_OF_GRACE * race.budget)
        best = search.sound(search.ranking())
    except KeyboardInterrupt as interrupt:
        name = default.variant.name
        if turns := [turn for turn in search.screening.measurements.turns if turn.variant == name]:
            so_far = Measurements([name], by_process=True, turns=turns, ended="interrupt")
            alone = fixture.group({name: search.members[name]}, so_far)
            carry(interrupt, partial(Outcome(so_far, race.budget, race.margin), alone))
        raise

    members = {each.variant.name: each for each in (default, best) if each}
    for each in members.values():
        each.digest = cache.setup_digest(each.variant, each.file)
    measurements = Measurements(list(members), by_process=True)
    group = fixture.group(members, measurements, timed_loads=1)
    outcome = Outcome(measurements, race.budget, race.margin)
    left_s = race.budget - (time.monotonic() - began) - _HANDOVER_S

    def report(done: float, doing: str) -> None:
        context.progress.show(_SHARE_FOR_SEARCH + done * (1 - _SHARE_FOR_SEARCH), f"confirming, {doing}")

    with outcome.watch(lambda: partial(outcome, group), context.progress), context.pool.suspended():
        DeadlineRace(measurements, group, left_s, race.margin, report).run()
    confirmed, winner = result(outcome, group)
    return Tuned(confirmed, measurements, members[default.variant.name], winner, search)
