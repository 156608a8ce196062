"""`run`: variants of a model checked, inspected, raced and reported."""

from collections.abc import Callable

import pandas as pd

from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.core.units import counted
from perflab.experiments.models.model_files import digests_of, setup_digest
from perflab.experiments.optimizing.pipeline_report import NO_SPEED_UP, plan_tables
from perflab.experiments.racing.effects import Effect
from perflab.experiments.racing.ground import Ground, RacePlan
from perflab.experiments.racing.lineup import Entrant
from perflab.experiments.racing.race_report import race_result
from perflab.experiments.variants import Variant
from perflab.experiments.workshop import Workshop, graph_key
from perflab.graph.passes.catalogue import PLAN
from perflab.timing.heats import ProcessRace
from perflab.timing.ledger import Failure, Ledger
from perflab.timing.outcome import Outcome


def race_models(plan: RacePlan, shop: Workshop, deliver: Callable[[Result], object]) -> None:
    """Hand the result to `deliver`: when the race ends, or with what there is when it is interrupted."""
    ground = Ground(plan, shop)
    entrants = {variant.name: ground.enter(variant) for variant in plan.variants}
    ledger = Ledger(list(entrants), by_process=True)
    notes, views = _apply_passes(entrants, shop, ledger)
    effects = _effects([entrant.variant for entrant in entrants.values()], shop, ledger)
    digests, fingerprints = digests_of([ground.original, *plan.variants], shop), ground.fingerprints()
    for name in ledger.running:
        entrants[name].digest = setup_digest(entrants[name].variant, entrants[name].file, shop)
    shop.dismiss()

    def finish() -> None:
        result = race_result("run", outcome, lineup, ground, effects)
        result.findings += notes
        result.tables |= {"views": pd.concat(views, ignore_index=True)} if views else {}
        result.tables["fingerprints"] = fingerprints
        result.meta["digests"] = digests
        deliver(result)

    lineup = ground.lineup(entrants, ledger)
    outcome = Outcome(ledger, plan.budget, plan.margin)
    with outcome.watch(finish):
        ProcessRace(ledger, lineup, plan.budget, plan.margin, shop.progress.show).run()


def _apply_passes(entrants: dict[str, Entrant], shop: Workshop, ledger: Ledger) -> tuple[list[str], list[pd.DataFrame]]:
    """Give each entrant its rewritten file. Say what perflab's passes did, and which views they put in place."""
    notes, views, only_planned = [], [], False
    for name, entrant in entrants.items():
        variant = entrant.variant
        if idle := [
            each for each in variant.passes_off if not any(each in e.variant.passes for e in entrants.values())
        ]:
            notes.append(
                f"In {name!r}, {', '.join(idle)} was off already: perflab's passes run only when named in --on."
            )
        try:
            entrant.file = shop.file(variant)
        except PerflabError as error:
            ledger.failures[name] = Failure(str(error))
            continue
        applied = False
        if entrant.file != shop.source(variant):
            report = shop.rewritten(variant)[1]
            if report.plan and (applied := report.plan.applied):
                views.append(plan_tables(report.plan)["views"].assign(variant=name))
            accounts = {each: account for each, account in report.accounts.items() if each != PLAN or applied}
            counts = [f"{each} made {counted(account.rewrites, 'rewrite')}" for each, account in accounts.items()]
            notes.append(f"In {name!r}, before the engine's own passes, {', '.join(counts)}.")
        only_planned |= PLAN in variant.passes and not applied
    return notes + [NO_SPEED_UP] * only_planned, views


def _effects(variants: list[Variant], shop: Workshop, ledger: Ledger) -> list[Effect]:
    """An engine's first variant is set against its defaults, and its later ones against that first."""
    firsts: dict[str, Variant] = {}
    effects = []
    for variant in variants:
        defaults = variant.with_defaults()
        base = firsts.get(variant.engine.name, defaults)
        firsts.setdefault(variant.engine.name, variant)
        if {base.name, variant.name} & ledger.failures.keys():
            continue
        if graph_key(base, shop.file(base)) == graph_key(variant, shop.file(variant)):
            continue
        graphs = []
        for each in (variant, base):
            try:
                graphs.append(shop.graph(each))
            except PerflabError as error:
                if each is not defaults:
                    ledger.failures[each.name] = Failure(str(error), getattr(error, "log", ""))
        if len(graphs) == 2:
            effects.append(Effect(variant, graphs[0], base, graphs[1]))
    return effects
