"""`run`: variants of a model checked, inspected, raced and reported."""

from collections.abc import Callable

import pandas as pd

from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.core.units import counted
from perflab.graph.passes.catalogue import PLAN
from perflab.models.files import digests_of, setup_digest
from perflab.models.variants import Variant
from perflab.runner.context import Workshop, graph_key
from perflab.runner.effects import Effect
from perflab.runner.fixture import Fixture, RacePlan
from perflab.runner.group import PreparedVariant
from perflab.runner.pass_tables import NO_SPEED_UP, plan_tables
from perflab.runner.results import race_result
from perflab.timing.measurements import Failure, Measurements
from perflab.timing.outcome import Outcome
from perflab.timing.process_races import ProcessRace


def race_models(plan: RacePlan, shop: Workshop, deliver: Callable[[Result], object]) -> None:
    """Hand the result to `deliver`: when the race ends, or with what there is when it is interrupted."""
    fixture = Fixture(plan, shop)
    members = {variant.name: fixture.enter(variant) for variant in plan.variants}
    measurements = Measurements(list(members), by_process=True)
    notes, views = _apply_passes(members, shop, measurements)
    effects = _effects([prepared.variant for prepared in members.values()], shop, measurements)
    digests, fingerprints = digests_of([fixture.original, *plan.variants], shop), fixture.fingerprints()
    for name in measurements.running:
        members[name].digest = setup_digest(members[name].variant, members[name].file, shop)
    shop.shut_down()

    def finish() -> None:
        result = race_result("run", outcome, group, fixture, effects)
        result.findings += notes
        result.tables |= {"views": pd.concat(views, ignore_index=True)} if views else {}
        result.tables["fingerprints"] = fingerprints
        result.meta["digests"] = digests
        deliver(result)

    group = fixture.group(members, measurements)
    outcome = Outcome(measurements, plan.budget, plan.margin)
    with outcome.watch(finish):
        ProcessRace(measurements, group, plan.budget, plan.margin, shop.progress.show).run()


def _apply_passes(
    members: dict[str, PreparedVariant], shop: Workshop, measurements: Measurements
) -> tuple[list[str], list[pd.DataFrame]]:
    """Give each member its rewritten file. Say what perflab's passes did, and which views they put in place."""
    notes, views, only_planned = [], [], False
    for name, prepared in members.items():
        variant = prepared.variant
        if idle := [each for each in variant.passes_off if not any(each in e.variant.passes for e in members.values())]:
            notes.append(
                f"In {name!r}, {', '.join(idle)} was off already: perflab's passes run only when named in --on."
            )
        try:
            prepared.file = shop.file(variant)
        except PerflabError as error:
            measurements.failures[name] = Failure(str(error))
            continue
        applied = False
        if prepared.file != shop.source(variant):
            report = shop.rewritten(variant)[1]
            if report.plan and (applied := report.plan.applied):
                views.append(plan_tables(report.plan)["views"].assign(variant=name))
            accounts = {each: account for each, account in report.accounts.items() if each != PLAN or applied}
            counts = [f"{each} made {counted(account.rewrites, 'rewrite')}" for each, account in accounts.items()]
            notes.append(f"In {name!r}, before the engine's own passes, {', '.join(counts)}.")
        only_planned |= PLAN in variant.passes and not applied
    return notes + [NO_SPEED_UP] * only_planned, views


def _effects(variants: list[Variant], shop: Workshop, measurements: Measurements) -> list[Effect]:
    """An engine's first variant is set against its defaults, and its later ones against that first."""
    firsts: dict[str, Variant] = {}
    effects = []
    for variant in variants:
        defaults = variant.with_defaults()
        base = firsts.get(variant.engine.name, defaults)
        firsts.setdefault(variant.engine.name, variant)
        if {base.name, variant.name} & measurements.failures.keys():
            continue
        if graph_key(base, shop.file(base)) == graph_key(variant, shop.file(variant)):
            continue
        graphs = []
        for each in (variant, base):
            try:
                graphs.append(shop.graph(each))
            except PerflabError as error:
                if each is not defaults:
                    measurements.failures[each.name] = Failure(str(error), getattr(error, "log", ""))
        if len(graphs) == 2:
            effects.append(Effect(variant, graphs[0], base, graphs[1]))
    return effects
