"""Variants of a model checked, inspected, raced and reported."""

import pandas as pd

from perflab.core.errors import PerflabError
from perflab.core.findings import notes
from perflab.core.result import Result, extended
from perflab.core.units import counted
from perflab.models.cache import ModelCache
from perflab.models.rewriting import changing_passes
from perflab.models.variants import Variant
from perflab.runner.context import Context
from perflab.runner.effects import Effect
from perflab.runner.fixture import RacePlan, prepare_fixture
from perflab.runner.group import PreparedVariant
from perflab.runner.pass_tables import NO_SPEED_UP, plan_tables
from perflab.runner.results import race_result
from perflab.timing.measurements import Failure, Measurements
from perflab.timing.outcome import Outcome
from perflab.timing.process_races import ProcessRace


def race_models(plan: RacePlan, context: Context) -> Result:
    """An interrupt carries what was measured until then."""
    fixture, cache = prepare_fixture(plan, context), context.cache
    members = {variant.name: fixture.enter(variant) for variant in plan.variants}
    measurements = Measurements(list(members), by_process=True)
    said, views = _apply_passes(members, cache, measurements)
    effects = _effects([member.variant for member in members.values()], cache, measurements)
    digests, fingerprints = cache.digests([fixture.original, *plan.variants]), fixture.fingerprints()
    for name in measurements.running:
        members[name].digest = cache.setup_digest(members[name].variant, members[name].file)
    context.pool.shut_down()
    tables = {"views": pd.concat(views, ignore_index=True)} if views else {}
    group, outcome = fixture.group(members, measurements), Outcome(measurements, plan.budget, plan.margin)

    def result() -> Result:
        raced = race_result("run", outcome, group, fixture, effects)
        return extended(raced, tables | {"fingerprints": fingerprints}, {"digests": digests}, notes("passes", *said))

    with outcome.watch(result):
        ProcessRace(measurements, group, plan.budget, plan.margin, context.progress.show).run()
    return result()


def _apply_passes(
    members: dict[str, PreparedVariant], cache: ModelCache, measurements: Measurements
) -> tuple[list[str], list[pd.DataFrame]]:
    """Give each member its rewritten file. Say what perflab's passes did, and which views they put in place."""
    said, views, only_planned = [], [], False
    for name, prepared in members.items():
        variant = prepared.variant
        if idle := [each for each in variant.passes_off if not any(each in e.variant.passes for e in members.values())]:
            said.append(
                f"In {name!r}, {', '.join(idle)} was off already: perflab's passes run only when named in --on."
            )
        try:
            prepared.file = cache.file(variant)
        except PerflabError as error:
            measurements.failures[name] = Failure(str(error))
            continue
        changing = changing_passes(variant.engine, cache.source(variant)) if variant.passes else {}
        if prepared.file != cache.source(variant):
            report = cache.rewritten(variant)[1]
            if report.plan and report.plan.applied:
                views.append(plan_tables(report.plan)["views"].assign(variant=name))
            accounts = {each: account for each, account in report.accounts.items() if each in changing}
            counts = [f"{each} made {counted(account.rewrites, 'rewrite')}" for each, account in accounts.items()]
            said.append(f"In {name!r}, before the engine's own passes, {', '.join(counts)}.")
        only_planned |= not changing.keys() >= set(variant.passes)
    return said + [NO_SPEED_UP] * only_planned, views


def _effects(variants: list[Variant], cache: ModelCache, measurements: Measurements) -> list[Effect]:
    """An engine's first variant is set against its defaults, and its later ones against that first."""
    firsts: dict[str, Variant] = {}
    effects = []
    for variant in variants:
        defaults = variant.with_defaults()
        base = firsts.get(variant.engine.name, defaults)
        firsts.setdefault(variant.engine.name, variant)
        if {base.name, variant.name} & measurements.failures.keys():
            continue
        if cache.graph_key(base) == cache.graph_key(variant):
            continue
        graphs = []
        for each in (variant, base):
            try:
                graphs.append(cache.graph(each))
            except PerflabError as error:
                if each is not defaults:
                    measurements.failures[each.name] = Failure(str(error), getattr(error, "log", ""))
        if len(graphs) == 2:
            effects.append(Effect(variant, graphs[0], base, graphs[1]))
    return effects
