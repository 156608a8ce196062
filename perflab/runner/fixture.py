"""What the variants of an experiment share: their inputs, and the outputs that they are held to."""

import contextlib
import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from perflab.accuracy.comparison import Comparison
from perflab.accuracy.fingerprints import fingerprints_table
from perflab.core.errors import PerflabError
from perflab.engines.protocol import Engine, InputSpec, Settings
from perflab.engines.registry import own_engine
from perflab.engines.server import WorkerServer
from perflab.models.staging import model_key
from perflab.models.variants import Variant
from perflab.runner.checking.probes import with_own_branches, with_true_float16
from perflab.runner.checking.reference import Answers, Reference, reference_of
from perflab.runner.checking.sources import FileSource, Source, file_source, source_of
from perflab.runner.checking.terms import NO_CHECK
from perflab.runner.context import Context
from perflab.runner.group import PreparedVariant, WorkerGroup
from perflab.runner.plan import RacePlan
from perflab.timing.measurements import Measurements
from perflab.workloads.inputs.feed import Feed, make_feed
from perflab.workloads.inputs.shapes import dimension_names, shapes_of
from perflab.workloads.samples.mix import Samples, users_own
from perflab.workloads.traffic import Service, Traffic
from perflab.workloads.workload import Calls, Workload


def prepare_fixture(plan: RacePlan, context: Context) -> "Fixture":
    """Stage and check the plan's variants, and run the reference. Others may be entered later, unchecked."""
    cache, original = context.cache, Variant("the model", _reference_engine(plan), plan.model, Settings())
    # With no reference to run, the model's engine need only be installed where the variants run.
    guests = [] if plan.terms else [each for each in plan.variants if each.python]

    def specs() -> list[InputSpec]:
        return cache.inputs(next((each for each in guests if cache.source(each) == cache.source(original)), original))

    is_mix = plan.inputs is None and not plan.shapes
    inputs, samples = cache.staging.offer_samples(plan.model, plan.inputs, plan.shapes, plan.samples, specs)
    load = dataclasses.replace(plan.load, mix=len(samples) if is_mix and samples and len(samples) > 1 else 0)
    plan = dataclasses.replace(plan, inputs=inputs, load=load)
    for variant in (original, *plan.variants):
        cache.source(variant)
    for variant in plan.variants:
        cache.check(variant)
    # Passes can share the machine with what is not timed, unless they need the inputs.
    for variant in [each for each in plan.variants if each.passes][:1]:
        if not any(spec.stage == "analysis" or "calibration" in spec.uses for spec in variant.specs):
            cache.rewrite_ahead(variant)
    if plan.terms is None:
        return Fixture(plan, context, original, make_feed(specs(), inputs, plan.shapes), samples=samples)
    return checked_fixture(plan, context, original, samples)


def checked_fixture(plan: RacePlan, context: Context, original: Variant, samples: Samples | None) -> "Fixture":
    """For a plan that is staged, and has terms."""
    assert plan.terms is not None
    source, specs = (
        source_of(original, context, plan.inputs is not None or bool(samples)),
        context.cache.inputs(original),
    )
    reference = reference_of(source, context.progress, specs, plan.inputs, plan.shapes, plan.terms, samples)
    reference.refuse_if_random("time")
    return Fixture(plan, context, original, reference.feed, reference, source, samples)


@dataclass
class Fixture:
    """`original` is the model as it was given, and `source` where its outputs come from."""

    plan: RacePlan
    context: Context
    original: Variant
    feed: Feed
    reference: Reference | None = None
    source: Source | None = None
    samples: Samples | None = None
    _feeds: dict[Path, Feed] = dataclasses.field(default_factory=dict)

    def enter(self, variant: Variant) -> PreparedVariant:
        """Give the variant its inputs. Its file is the one before perflab's passes."""
        cache = self.context.cache
        if (file := cache.source(variant)) not in self._feeds:
            self._feeds[file] = self._feed_for(variant)
        feed = self._feeds[file]
        other_graph = bool(self._is_other(variant) or variant.rewritten) and not variant.settings.options.get("static")
        variant = variant.at_shapes(shapes_of(feed.values), cache.inputs(variant))
        variant = dataclasses.replace(variant, calibration=users_own(self.samples, [feed]))
        return PreparedVariant(variant, file, feed, other_graph, self._is_coarser(variant, file))

    def ready(self, variant: Variant) -> PreparedVariant:
        """As `enter`, with the file after perflab's passes."""
        prepared = self.enter(variant)
        prepared.file = self.context.cache.file(prepared.variant)
        return prepared

    def group(
        self,
        members: dict[str, PreparedVariant],
        measurements: Measurements,
        timed_loads: float = math.inf,
    ) -> WorkerGroup:
        """It tells the `measurements` of the load."""
        load, reference, samples, traffic = self.plan.load, self.reference, self.samples, None
        measurements.phase, measurements.load = self.workload(self.feed).phase, load
        measurements.statistic = load.statistic
        if load.has_traffic:
            order = samples.order if samples and load.mix else []
            traffic = Traffic(load.concurrency, load.rate, order, (samples or Samples()).__getitem__)
        ask = (lambda prepared, worker: prepared.answers(reference, worker)) if reference else None
        spawn, alone = self.context.pool.fresh, load.concurrency == 1
        return WorkerGroup(
            members,
            measurements,
            spawn,
            lambda each: self.workload(each.feed),
            ask,
            self.judge,
            traffic,
            timed_loads,
            alone,
        )

    def workload(self, feed: Feed) -> Workload:
        load, sync = self.plan.load, self.plan.sync
        if load.has_traffic:
            return Service(feed.values, sync, load.concurrency)
        return Calls([feed.values], sync)

    def check(self, prepared: PreparedVariant) -> Comparison:
        """Outside a race, in a worker of its own."""
        variant, reference = prepared.variant, self.reference
        assert reference is not None
        try:
            with self.context.pool.fresh(variant.engine, variant.python) as worker:
                worker.ask(WorkerServer.start, variant.engine)
                worker.ask(WorkerServer.load, prepared.file, variant.settings)
                answers = prepared.answers(reference, worker)
        except PerflabError as error:
            return Comparison.of_failure(error, reference.limit.tolerance)
        return self.judge(prepared, answers)

    def fingerprints(self) -> pd.DataFrame:
        """By which `check` compares later outputs with these. Take them before the race, with a spare worker."""
        self.context.progress.show(0, "measuring the reference's rounding")
        return fingerprints_table(self.reference.fingerprints(bool(self.plan.load.mix)) if self.reference else [])

    def judge(self, prepared: PreparedVariant, answers: Answers) -> Comparison:
        reference, variant, libraries = self.reference, prepared.variant, prepared.variant.engine.libraries
        assert reference is not None
        first = answers.own[0]
        assert isinstance(first, Mapping)
        if isinstance(self.source, FileSource):
            self.source.racing = True
        is_other = self._is_other(variant)
        if is_other and not reference.terms.needs_all and not reference.comparators[0].is_alike(first):
            raise _another_model(variant, "Its outputs differ in number or shape.")
        fixed_shapes = not self._as_given(variant) or bool(variant.settings.options.get("static"))
        found = reference.judge(answers, fixed_shapes, prepared.is_coarser)
        if is_other or not all(spec.standard for spec in variant.specs):
            found = with_true_float16(found, prepared.file, reference, self.context, libraries)
        else:
            found = found.without_renamings()
        if is_other:
            found = with_own_branches(found, prepared.file, reference, self.context, libraries)
        return found

    def _is_coarser(self, variant: Variant, file: Path) -> bool:
        """Whether it is known to compute in a lower precision than a float32 reference."""
        if self.reference is None or self.reference.precision != "float32":
            return False
        if self._is_other(variant) and not variant.python and variant.engine.name == self.original.engine.name:
            with contextlib.suppress(PerflabError):
                return file_source(variant.engine, file, self.context, False).traits().precision != "float32"
        return bool(variant.quantized) or any(spec.tolerance for spec in variant.specs)

    def _is_other(self, variant: Variant) -> bool:
        return not variant.quantized and model_key(variant.model) != model_key(self.plan.model)

    def _as_given(self, variant: Variant) -> bool:
        return self.context.cache.source(variant) == self.context.cache.source(self.original)

    def _feed_for(self, variant: Variant) -> Feed:
        """Another model gets the same inputs. Unchecked, it may have generated ones of its own."""
        if self._as_given(variant):
            return self.feed
        plan, specs = self.plan, self.context.cache.inputs(variant)
        if not self._is_other(variant):
            # A converter may drop an input that the model never reads.
            taken = {spec.name for spec in specs}
            return dataclasses.replace(self.feed, values={k: v for k, v in self.feed.values.items() if k in taken})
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


def _another_model(variant: Variant, evidence: str) -> PerflabError:
    return PerflabError(f"{variant.name!r} is a different model. {evidence} To race it all the same, {NO_CHECK}.")
