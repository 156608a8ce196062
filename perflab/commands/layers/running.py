"""From two models to the input on which they differ most, their tensors on it, and the result."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from perflab.accuracy.comparator import Comparator, Outputs, pair_names
from perflab.accuracy.padding import Padding
from perflab.accuracy.rounding import coarsest
from perflab.commands.layers.comparing import Side, compare
from perflab.commands.layers.recording import record
from perflab.commands.layers.result import Compared, layers_result
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.engines.server import WorkerServer
from perflab.models.variants import Variant
from perflab.runner.checking.cases import Case
from perflab.runner.checking.reference import reference_of
from perflab.runner.checking.sources import source_of
from perflab.runner.checking.terms import Terms
from perflab.runner.context import Context
from perflab.runner.fixture import Fixture, prepare_fixture
from perflab.runner.plan import RacePlan
from perflab.workloads.inputs.shapes import shapes_of
from perflab.workloads.samples.mix import users_own


@dataclass
class Model:
    """One of the two, ready to run. `names` has its own name for each of the first model's inputs that it takes."""

    variant: Variant
    file: Path
    names: Mapping[str, str]
    context: Context

    def fed(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {own: values[name] for name, own in self.names.items() if name in values}

    def outputs(self, values: Mapping[str, Any], calls: int = 1) -> Outputs:
        """Those of the last call. A model's random numbers may start afresh with each load."""
        worker = self.context.pool.runner_of(self.variant)
        worker.ask(WorkerServer.load, self.file, self.variant.settings)
        return [worker.ask(WorkerServer.outputs, self.fed(values)) for _ in range(calls)][-1]

    def side(self, values: Mapping[str, Any], outputs: Outputs) -> Side:
        variant, folder = self.variant, Path(tempfile.mkdtemp(dir=self.context.folder))
        self.context.progress.show(0.5, f"recording the tensors of {variant.name}")
        (worker := self.context.pool.runner_of(variant)).ask(WorkerServer.unload)
        return Side(
            worker.call(record, variant.engine, self.file, variant.settings, self.fed(values), folder), list(outputs)
        )


def compare_layers(plan: RacePlan, second: Variant, terms: Terms, context: Context) -> Result:
    """The plan's one variant is the first model, which runs unoptimised."""
    fixture = prepare_fixture(plan, context)
    first = replace(fixture.original, name="the first model", settings=fixture.original.engine.unoptimised)
    context.cache.check(second)
    a, b = _ready(first, fixture), _ready(replace(second, name="the second model"), fixture)
    precision = coarsest(
        *(
            context.pool.runner_of(each.variant).ask(WorkerServer.traits, each.file).precision
            if not each.variant.python
            else ""
            for each in (a, b)
        )
    )

    def on(case: Case) -> tuple[Case, Outputs, Outputs, Comparator]:
        try:
            ours, theirs = a.outputs(case.values), b.outputs(case.values)
        except PerflabError as error:
            raise PerflabError(f"{fixture.feed.explain(error)}") from None
        return case, ours, theirs, Comparator(ours, terms.limit(precision), Padding.of(case.values))

    case, ours, theirs, comparator = on(Case("", fixture.feed.values))
    if comparator.compare(theirs).differs and Comparator(ours).compare(a.outputs(case.values, 2)).differs:
        raise PerflabError(
            "The first model's outputs are random: two runs on one input differ. Pass --inputs that make it repeat."
        )
    worst, accuracy = (
        _worst_case(fixture, b, terms) if fixture.samples or not comparator.compare(theirs).differs else (None, "")
    )
    if worst:
        case, ours, theirs, comparator = on(worst)
    sides = a.side(case.values, ours), b.side(case.values, theirs)
    context.progress.show(0.8, "comparing the tensors")
    known = {**b.names, **comparator.pairs(theirs)}
    pairs = context.pool.reader().call(compare, *sides, known, Padding.of(case.values))
    compared = Compared(
        *sides, pairs, comparator.compare(theirs), precision, case.label, list(comparator.pairs(theirs)), accuracy
    )
    return layers_result(compared, fixture, b.variant, terms)


def _ready(variant: Variant, fixture: Fixture) -> Model:
    """Inputs that have other names pair off in the order that the models declare, which a feed need not have."""
    cache, fed = fixture.context.cache, fixture.feed.values
    values = {spec.name: fed[spec.name] for spec in cache.inputs(fixture.original) if spec.name in fed} | dict(fed)
    specs = cache.inputs(variant)
    theirs = {spec.name: spec.dtype for spec in specs if spec.name in values or not spec.optional}
    names = pair_names({name: str(getattr(each, "dtype", "")) for name, each in values.items()}, theirs)
    if missing := [name for name in theirs if name not in names.values()]:
        raise PerflabError(
            f"The second model needs the input {missing[0]!r}, and none of the first one's fits: {', '.join(values)}. "
            "Inputs with other names pair off only if they are as many, or of the same types."
        )
    model = Model(variant, Path(), names, fixture.context)
    calibration = list(map(model.fed, users_own(fixture.samples, [fixture.feed])))
    model.variant = replace(variant.at_shapes(shapes_of(model.fed(values)), specs), calibration=calibration)
    model.file = cache.file(model.variant)
    return model


def _worst_case(fixture: Fixture, b: Model, terms: Terms) -> tuple[Case | None, str]:
    """As the output check would find it: the worst sample, or else the first of its other inputs that differs.

    With a metric, its figure in words comes too.
    """
    plan, context, samples = fixture.plan, fixture.context, fixture.samples
    source = source_of(fixture.original, context, plan.inputs is not None)
    reference = reference_of(
        source, context.progress, context.cache.inputs(fixture.original), plan.inputs, plan.shapes, terms, samples
    )
    worker = context.pool.runner_of(b.variant)
    worker.ask(WorkerServer.load, b.file, b.variant.settings)
    answers = reference.ask(lambda values: worker.ask(WorkerServer.outputs, b.fed(values)), reference.feed.values)
    if reference.sampled:
        judged = reference.judge(answers, True, True)
        worst = reference.sampled.case(judged.scores.worst) if judged.scores else None
        return worst, (judged.reason or judged.account) if terms.metric else ""
    found = zip(reference.cases, answers.own, reference.by_case(answers, True, True), strict=True)
    return next((case for case, outputs, each in found if each.differs and isinstance(outputs, Mapping)), None), ""
