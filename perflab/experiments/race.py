"""`run`: variants of a model checked, inspected, raced and reported."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.core.units import counted
from perflab.engines.host import Host
from perflab.engines.protocol import Settings
from perflab.experiments.effects import Effect
from perflab.experiments.inputs import Feed, make_feed
from perflab.experiments.lineup import Entrant, WorkerLineup
from perflab.experiments.pipeline_report import NO_SPEED_UP
from perflab.experiments.race_report import add_model_figures
from perflab.experiments.reference import NO_CHECK, Reference, take_reference
from perflab.experiments.shapes import dimension_names
from perflab.experiments.sources import label, locate, short_label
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
    original = Variant("the model", plan.variants[0].engine, plan.model, Settings())
    for variant in (original, *plan.variants):
        shop.source(variant)
    inputs = locate(plan.inputs, "inputs", shop.progress)
    for variant in plan.variants:
        shop.ask(variant.engine, Host.check, variant.settings)
    reference = None
    if plan.tolerance is not None:
        reference = take_reference(shop, original, inputs, plan.shapes, plan.tolerance)
    entrants = _entrants(dataclasses.replace(plan, inputs=inputs), shop, original, reference)
    ledger = Ledger(list(entrants), by_process=True)
    notes = _apply_passes(entrants, shop, ledger)
    effects = _effects(plan.variants, shop, ledger)
    shop.dismiss()

    def judge(entrant: Entrant, outputs: dict[str, Any]) -> float:
        assert reference is not None
        if shop.source(entrant.variant) != shop.source(original) and not reference.same_shapes(outputs):
            raise _another_model(entrant.variant, "Its outputs differ in number or shape.")
        return reference.error(outputs)

    def finish() -> None:
        tolerance = math.nan if plan.tolerance is None else plan.tolerance
        wrong = [name for name, entrant in entrants.items() if (entrant.max_error or 0) > tolerance]
        result = outcome.result("run", short_label(plan.model), wrong)
        add_model_figures(result, lineup, effects, reference, tolerance)
        result.findings += notes
        result.meta |= {"model": label(plan.model), "versions": shop.versions}
        result.meta["options"] |= {"tolerance": plan.tolerance, "check": reference is not None}
        deliver(result)

    lineup = WorkerLineup(entrants, ledger, shop.hire, plan.sync, judge if reference else None)
    outcome = Outcome(ledger, plan.budget, plan.margin)
    with outcome.watch(finish):
        ProcessRace(ledger, lineup, plan.budget, plan.margin, shop.progress.show).run()


def _entrants(plan: RacePlan, shop: Workshop, original: Variant, reference: Reference | None) -> dict[str, Entrant]:
    specs = shop.ask(original.engine, Host.inputs, shop.source(original)) if reference is None else []
    feeds = {shop.source(original): reference.feed if reference else make_feed(specs, plan.inputs, plan.shapes)}
    for variant in plan.variants:
        if shop.source(variant) not in feeds:
            feeds[shop.source(variant)] = _feed_for_other(variant, plan, shop, feeds[shop.source(original)])
    return {each.name: Entrant(each, shop.source(each), feeds[shop.source(each)]) for each in plan.variants}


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


def _apply_passes(entrants: dict[str, Entrant], shop: Workshop, ledger: Ledger) -> list[str]:
    """Give each entrant its rewritten file, and say what each of perflab's passes did."""
    notes = []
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
        if entrant.file != shop.source(variant):
            accounts = shop.rewritten(variant)[1].accounts
            counts = [f"{each} made {counted(accounts[each].rewrites, 'rewrite')}" for each in accounts if each != PLAN]
            notes.append(f"In {name!r}, before the engine's own passes, {', '.join(counts)}.")
    return notes + [NO_SPEED_UP] * any(PLAN in entrant.variant.passes for entrant in entrants.values())


def _effects(variants: list[Variant], shop: Workshop, ledger: Ledger) -> list[Effect]:
    """The baseline's toggles are set against the engine's defaults, and the others' against the baseline."""
    baseline = variants[0]
    defaults = dataclasses.replace(baseline, name=f"{baseline.engine.name}'s defaults", settings=Settings(), passes=())
    effects = []
    for base, variant in [(defaults, baseline), *((baseline, rival) for rival in variants[1:])]:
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
