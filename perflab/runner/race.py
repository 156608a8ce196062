"""Variants of a model checked, inspected, raced and reported."""

import contextlib
from collections.abc import Iterator

import pandas as pd

from perflab.core.errors import PerflabError
from perflab.core.findings import Finding, notes
from perflab.core.result import Result, extended
from perflab.core.units import counted
from perflab.models.cache import ModelCache
from perflab.models.rewriting import changing_passes
from perflab.models.variants import Variant
from perflab.runner.context import Context
from perflab.runner.effects import Effect, graph_tables
from perflab.runner.fixture import prepare_fixture
from perflab.runner.group import PreparedVariant
from perflab.runner.pass_tables import NO_SPEED_UP, left_in_float, plan_tables
from perflab.runner.plan import RacePlan
from perflab.runner.results import race_result
from perflab.timing.measurements import Failure, Measurements
from perflab.timing.outcome import Outcome
from perflab.timing.process_races import ProcessRace


def race_models(plan: RacePlan, context: Context) -> Result:
    """An interrupt carries what was measured until then."""
    fixture, cache = prepare_fixture(plan, context), context.cache
    members = {variant.name: fixture.enter(variant) for variant in plan.variants}
    measurements = Measurements(list(members), by_process=True)
    # These go first, while a worker is still busy with the passes.
    digests, fingerprints = cache.digests([fixture.original, *plan.variants]), fixture.fingerprints()
    effects, tables, said = ready_to_race(members, measurements, context)
    group, outcome = (
        fixture.group(members, measurements, timed_loads=1),
        Outcome(measurements, plan.budget, plan.margin),
    )

    def result() -> Result:
        raced = race_result("run", outcome, group, fixture, effects)
        return extended(raced, tables | {"fingerprints": fingerprints}, {"digests": digests}, said)

    with outcome.watch(result, context.progress):
        ProcessRace(measurements, group, plan.budget, plan.margin, context.progress.show).run()
    return result()


def ready_to_race(
    members: dict[str, PreparedVariant], measurements: Measurements, context: Context
) -> tuple[list[Effect], dict[str, pd.DataFrame], list[Finding]]:
    """Run the passes and read the graphs. It gives what the toggles did, and leaves no worker."""
    cache, (first, *others) = context.cache, (each.variant for each in members.values())
    if not first.passes and any(each.passes for each in others):
        with contextlib.suppress(PerflabError):
            cache.graph(first)
    said, views = _apply_passes(members, cache, measurements)
    effects = _effects([first, *others], cache, measurements)
    for name in measurements.running:
        members[name].digest = cache.setup_digest(members[name].variant, members[name].file)
    measurements.twins = set(_twins(members, effects, cache, measurements))
    context.pool.shut_down()
    tables = {"views": pd.concat(views, ignore_index=True)} if views else {}
    return effects, tables | graph_tables(effects), notes("passes", *said)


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
            said += left_in_float(variant.specs, report, f"In {name!r}, ")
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


def _twins(
    members: dict[str, PreparedVariant], effects: list[Effect], cache: ModelCache, measurements: Measurements
) -> Iterator[str]:
    """The variants that execute the baseline's graph with its settings."""
    base = members[measurements.variants[0]]
    if base.variant.name in measurements.failures:
        return
    idle = {each.variant.name for each in effects if each.base is base.variant and each.changes_nothing}
    for name in measurements.running[1:]:
        own, theirs = members[name].variant, base.variant
        if (own.settings.threads, own.settings.options) == (theirs.settings.threads, theirs.settings.options) and (
            name in idle
            or cache.graph_key(own) == cache.graph_key(theirs)
            or (base.digest and base.digest == members[name].digest)
        ):
            yield name
