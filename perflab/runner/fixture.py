"""What the variants of an experiment share: their inputs, and the outputs that they are held to."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from perflab.accuracy.comparator import Comparator, Outputs
from perflab.accuracy.comparison import Comparison
from perflab.accuracy.fingerprints import fingerprints_table
from perflab.accuracy.tensors import as_tensor
from perflab.core import checks
from perflab.core.errors import PerflabError
from perflab.core.snippet import require_callable
from perflab.engines.protocol import Engine, Settings
from perflab.engines.registry import own_engine
from perflab.graph.passes.catalogue import catalogue
from perflab.models.staging import model_key
from perflab.models.variants import Variant
from perflab.models.written import model_of
from perflab.runner.checking.probes import with_own_branches, with_true_float16
from perflab.runner.checking.reference import NO_CHECK, Reference, Terms, reference_of
from perflab.runner.checking.sources import FileSource, source_of
from perflab.runner.context import Workshop
from perflab.runner.group import PreparedVariant, WorkerGroup
from perflab.timing.devices import Sync
from perflab.timing.measurements import Measurements
from perflab.timing.verdicts import checked_margin
from perflab.workloads.inputs.feed import Feed, make_feed
from perflab.workloads.inputs.shapes import dimension_names, shapes_of
from perflab.workloads.samples import sample_feeds


@dataclass(frozen=True)
class RacePlan:
    """`model` is the one that the user named first, and `terms` is None where outputs go unchecked."""

    model: object
    variants: list[Variant]
    inputs: object
    shapes: object
    budget: float = 1.0
    margin: float = 0.0
    terms: Terms | None = None
    sync: Sync | None = None
    samples: Sequence[object] = ()


def checked_plan(given: RacePlan) -> RacePlan:
    """From a plan that holds the user's arguments as they came."""
    if given.sync is not None:
        require_callable(given.sync, "sync")
    return dataclasses.replace(
        given,
        model=model_of(given.model),
        budget=checks.positive("budget", given.budget),
        margin=checked_margin(given.margin),
    )


class Fixture:
    """Making one stages and checks the plan's variants. Others may be entered too, unchecked."""

    def __init__(self, plan: RacePlan, shop: Workshop) -> None:
        self.original = Variant("the model", _reference_engine(plan), plan.model, Settings())
        self.plan = plan = dataclasses.replace(plan, inputs=shop.staging.offer(plan.model, plan.inputs, plan.shapes))
        self.shop = shop
        for variant in (self.original, *plan.variants):
            shop.source(variant)
        for variant in plan.variants:
            shop.check(variant)
        self.reference: Reference | None = None
        if plan.terms is None:
            # With no reference to run, the model's engine need only be installed where the variants run.
            alike = (each for each in plan.variants if shop.source(each) == shop.source(self.original) and each.python)
            self.feed = make_feed(shop.inputs(next(alike, self.original)), plan.inputs, plan.shapes)
        else:
            specs = shop.inputs(self.original)
            samples = sample_feeds(plan.samples, plan.model, specs, shop)
            self._source = source_of(shop, self.original)
            self.reference = reference_of(self._source, shop, specs, plan.inputs, plan.shapes, plan.terms, samples)
            self.reference.refuse_if_random("time")
            self.feed = self.reference.feed
        self._feeds = {shop.source(self.original): self.feed}

    def enter(self, variant: Variant) -> PreparedVariant:
        """Give the variant its inputs. Its file is the one before perflab's passes."""
        file = self.shop.source(variant)
        if file not in self._feeds:
            self._feeds[file] = self._for_other(variant) if self._is_other(variant) else self._for_converted(variant)
        feed = self._feeds[file]
        other_graph = bool(self._is_other(variant) or variant.passes) and not variant.settings.options.get("static")
        return PreparedVariant(
            variant.at_shapes(shapes_of(feed.values), self.shop.inputs(variant)), file, feed, other_graph
        )

    def ready(self, variant: Variant) -> PreparedVariant:
        """As `enter`, with the file after perflab's passes."""
        prepared = self.enter(variant)
        prepared.file = self.shop.file(prepared.variant)
        return prepared

    def group(self, members: dict[str, PreparedVariant], measurements: Measurements) -> WorkerGroup:
        judge, cases = (self.judge, self.reference.cases) if self.reference else (None, [])
        return WorkerGroup(members, measurements, self.shop.spawn, self.plan.sync, judge, cases)

    def fingerprints(self) -> pd.DataFrame:
        """By which `check` compares later outputs with these. Take them before the race, with a spare worker."""
        self.shop.progress.show(0, "measuring the reference's rounding")
        return fingerprints_table(self.reference.fingerprints() if self.reference else [])

    def judge(self, prepared: PreparedVariant, outputs: Sequence[Outputs | PerflabError | None]) -> Comparison:
        """`outputs` are those on each of the reference's cases."""
        reference, variant = self.reference, prepared.variant
        assert reference is not None
        assert isinstance(outputs[0], Mapping)
        if isinstance(self._source, FileSource):
            self._source.racing = True
        is_other, as_given = self._is_other(variant), self.shop.source(variant) == self.shop.source(self.original)
        if is_other and not reference.terms.needs_all and not _has_like_outputs(reference.comparators[0], outputs[0]):
            raise _another_model(variant, "Its outputs differ in number or shape.")
        found = reference.judge(outputs, fixed_shapes=not as_given or bool(variant.settings.options.get("static")))
        if is_other or not all(catalogue()[name].standard for name in variant.passes):
            found = with_true_float16(found, prepared.file, reference, self.shop, variant.engine.libraries)
            return (
                with_own_branches(found, prepared.file, reference, self.shop, variant.engine.libraries)
                if is_other
                else found
            )
        # Engines and converters have names of their own for outputs, which is no news.
        return dataclasses.replace(found, notes=tuple(note for note in found.notes if " is called " not in note))

    def _is_other(self, variant: Variant) -> bool:
        return model_key(variant.model) != model_key(self.plan.model)

    def _for_converted(self, variant: Variant) -> Feed:
        """A converter may drop an input that the model never reads."""
        taken = {spec.name for spec in self.shop.inputs(variant)}
        return dataclasses.replace(self.feed, values={k: v for k, v in self.feed.values.items() if k in taken})

    def _for_other(self, variant: Variant) -> Feed:
        """Another model gets the same inputs. Unchecked, it may have generated ones of its own."""
        plan, specs = self.plan, self.shop.inputs(variant)
        if plan.terms is None and plan.inputs is None:
            known = {"", *(spec.name for spec in specs), *dimension_names(specs)}
            given = plan.shapes.items() if isinstance(plan.shapes, Mapping) else ()
            return make_feed(specs, None, {key: shape for key, shape in given if key in known})
        try:
            make_feed(specs, self.feed.values, None)
        except PerflabError as error:
            if plan.terms is None:
                raise PerflabError(f"{variant.name!r} can't take the given inputs. {error}") from None
            raise _another_model(variant, f"It can't take the same inputs. {error}") from None
        return self.feed


def _reference_engine(plan: RacePlan) -> Engine:
    """The model's own, with the libraries of the first variant that names any for this model."""
    engine = own_engine(plan.model) or plan.variants[0].engine
    alike = (each for each in plan.variants if model_key(each.model) == model_key(plan.model))
    named = (each.engine for each in alike if each.engine.name == engine.name and each.engine.libraries)
    return next(named, engine)


def _has_like_outputs(comparator: Comparator, outputs: Outputs) -> bool:
    """A count of things found may differ in one model. Where every output differs by more, it is another."""
    ours = {name: as_tensor(value).array.shape for name, value in comparator.outputs.items()}
    shapes = ((ours[name], as_tensor(value).array.shape) for name, value in comparator.by_name(outputs).items())
    return any(len(a) == len(b) and sum(x != y for x, y in zip(a, b, strict=True)) <= 1 for a, b in shapes)


def _another_model(variant: Variant, evidence: str) -> PerflabError:
    return PerflabError(f"{variant.name!r} is a different model. {evidence} To race it all the same, {NO_CHECK}.")
