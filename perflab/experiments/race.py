"""`run`: variants of a model checked, inspected, raced and reported."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.core.units import counted
from perflab.engines.host import Host
from perflab.engines.protocol import Settings
from perflab.engines.registry import own_engine
from perflab.experiments.effects import Effect
from perflab.experiments.inputs import Feed, make_feed
from perflab.experiments.lineup import Entrant, WorkerLineup
from perflab.experiments.logs import logs_table
from perflab.experiments.pipeline_report import NO_SPEED_UP, plan_tables
from perflab.experiments.race_report import add_model_figures
from perflab.experiments.reference import NO_CHECK, Reference, take_reference
from perflab.experiments.shapes import dimension_names, shapes_of
from perflab.experiments.sources import label, model_of, short_label
from perflab.experiments.staging import model_key
from perflab.experiments.variants import Variant
from perflab.experiments.workshop import Workshop, graph_key
from perflab.graph.passes.catalogue import PLAN
from perflab.timing.devices import Sync
from perflab.timing.heats import ProcessRace
from perflab.timing.ledger import Failure, Ledger
from perflab.timing.outcome import Outcome


@dataclass(frozen=True)
class RacePlan:
    """`model` is the one that the user named first, and `tolerance` is None where outputs go unchecked."""

    model: object
    variants: list[Variant]
    inputs: object
    shapes: object
    budget: float
    margin: float
    tolerance: float | None
    sync: Sync | None = None


def race_models(plan: RacePlan, shop: Workshop, deliver: Callable[[Result], object]) -> None:
    """Hand the result to `deliver`: when the race ends, or with what there is when it is interrupted."""
    plan = dataclasses.replace(plan, model=model_of(plan.model))
    entrants, reference = enter(plan, shop)
    ledger = Ledger(list(entrants), by_process=True)
    notes, views = _apply_passes(entrants, shop, ledger)
    effects = _effects([entrant.variant for entrant in entrants.values()], shop, ledger)
    shop.dismiss()

    def judge(entrant: Entrant, outputs: dict[str, Any]) -> float:
        assert reference is not None
        if _is_other(entrant.variant, plan) and not reference.same_shapes(outputs):
            raise _another_model(entrant.variant, "Its outputs differ in number or shape.")
        return reference.error(outputs)

    def finish() -> None:
        tolerance = math.nan if plan.tolerance is None else plan.tolerance
        wrong = [name for name, entrant in entrants.items() if (entrant.max_error or 0) > tolerance]
        result = outcome.result("run", short_label(plan.model), wrong)
        add_model_figures(result, lineup, effects, reference, tolerance)
        result.findings += notes + shop.staging.notes
        result.tables["logs"] = logs_table(shop.staging.logs | {name: each.log for name, each in entrants.items()})
        result.tables |= {"views": pd.concat(views, ignore_index=True)} if views else {}
        result.meta |= {"model": label(plan.model), "versions": shop.versions}
        result.meta["options"] |= {"tolerance": plan.tolerance, "check": reference is not None}
        deliver(result)

    lineup = WorkerLineup(entrants, ledger, shop.hire, plan.sync, judge if reference else None)
    outcome = Outcome(ledger, plan.budget, plan.margin)
    with outcome.watch(finish):
        ProcessRace(ledger, lineup, plan.budget, plan.margin, shop.progress.show).run()


def enter(plan: RacePlan, shop: Workshop) -> tuple[dict[str, Entrant], Reference | None]:
    """Stage and check each variant, and give it its inputs. Its file is the one before perflab's passes."""
    original = Variant("the model", own_engine(plan.model) or plan.variants[0].engine, plan.model, Settings())
    plan = dataclasses.replace(plan, inputs=shop.staging.offer(plan.model, plan.inputs, plan.shapes))
    for variant in (original, *plan.variants):
        shop.source(variant)
    for variant in plan.variants:
        shop.check(variant)
    reference = None
    if plan.tolerance is None:
        feed = make_feed(shop.ask(original.engine, Host.inputs, shop.source(original)), plan.inputs, plan.shapes)
    else:
        reference = take_reference(shop, original, plan.inputs, plan.shapes, plan.tolerance)
        feed = reference.feed
    feeds, entrants = {shop.source(original): feed}, {}
    for variant in plan.variants:
        file = shop.source(variant)
        if file not in feeds:
            feeds[file] = (
                _feed_for_other(variant, plan, shop, feed)
                if _is_other(variant, plan)
                else _feed_for_converted(variant, shop, feed)
            )
        entrants[variant.name] = Entrant(variant.at_shapes(shapes_of(feeds[file].values)), file, feeds[file])
    return entrants, reference


def _is_other(variant: Variant, plan: RacePlan) -> bool:
    return model_key(variant.model) != model_key(plan.model)


def _feed_for_converted(variant: Variant, shop: Workshop, feed: Feed) -> Feed:
    """A converter may drop an input that the model never reads."""
    taken = {spec.name for spec in shop.ask(variant.engine, Host.inputs, shop.source(variant))}
    return dataclasses.replace(feed, values={name: value for name, value in feed.values.items() if name in taken})


def _feed_for_other(variant: Variant, plan: RacePlan, shop: Workshop, feed: Feed) -> Feed:
    """Another model gets the same inputs. Unchecked, it may have generated ones of its own."""
    specs = shop.ask(variant.engine, Host.inputs, shop.source(variant))
    if plan.tolerance is None and plan.inputs is None:
        known = {"", *(spec.name for spec in specs), *dimension_names(specs)}
        given = plan.shapes.items() if isinstance(plan.shapes, Mapping) else ()
        return make_feed(specs, None, {key: shape for key, shape in given if key in known})
    try:
        make_feed(specs, feed.values, None)
    except PerflabError as error:
        if plan.tolerance is None:
            raise PerflabError(f"{variant.name!r} can't take the given inputs. {error}") from None
        raise _another_model(variant, f"It can't take the same inputs. {error}") from None
    return feed


def _another_model(variant: Variant, evidence: str) -> PerflabError:
    return PerflabError(f"{variant.name!r} is a different model. {evidence} To race it all the same, {NO_CHECK}.")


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
