"""What the user asked to have raced."""

import dataclasses
from dataclasses import dataclass

from perflab.core import checks, limits
from perflab.core.errors import PerflabError, suggest
from perflab.core.snippet import require_callable
from perflab.models.files import model_of
from perflab.models.recorded import inputs_for, recorded, samples_for
from perflab.models.variants import Variant
from perflab.runner.checking.terms import Terms
from perflab.timing.intervals import checked_margin
from perflab.timing.load import GOALS, Load
from perflab.timing.turns import Sync


@dataclass(frozen=True)
class RacePlan:
    """`model` is the one that the user named first, and `terms` is None where outputs go unchecked.

    `samples` are as the user gave them. They are what is timed, unless there are `inputs` or `shapes`.
    """

    model: object
    variants: list[Variant]
    inputs: object
    shapes: object
    budget: float = 1.0
    margin: float = 0.0
    terms: Terms | None = None
    sync: Sync | None = None
    samples: object = None
    load: Load = dataclasses.field(default_factory=Load)


def checked_load(concurrency: object = None, rate: object = None, goal: object = None) -> Load:
    """With no goal, it is the one that such a load is mostly asked about."""
    clients = 1 if concurrency is None else checks.whole("concurrency", concurrency)
    limits.CONCURRENCY.check(clients, "The concurrency")
    per_s = None if rate is None else checks.positive("rate", rate)
    name = ("p95" if per_s else "throughput" if clients > 1 else "latency") if goal is None else str(goal).lower()
    if name not in GOALS:
        raise PerflabError(f"No goal {goal!r}. {suggest(name, GOALS)}")
    if per_s and name == "throughput":
        raise PerflabError("With --rate the throughput is the rate. To race for throughput, pass --concurrency alone.")
    return Load(name, clients, per_s)


def checked_plan(given: RacePlan) -> RacePlan:
    """From a plan that holds the user's arguments as they came."""
    if given.sync is not None:
        require_callable(given.sync, "sync")
    terms, application = given.terms, recorded(given.model)
    if terms and terms.tolerance is None and not terms.metric and application and application.precision:
        terms = dataclasses.replace(terms, precision=application.precision)
    inputs, samples = data_for(given.model, given.inputs, given.shapes, given.samples, bool(terms))
    return dataclasses.replace(
        given,
        model=model_of(given.model),
        terms=terms,
        inputs=inputs,
        samples=samples,
        budget=checks.positive("budget", given.budget),
        margin=checked_margin(given.margin),
    )


def data_for(model: object, inputs: object, shapes: object, samples: object, checks: bool) -> tuple[object, object]:
    """The inputs and the samples. A profile's model brings its own."""
    if samples is not None and not checks and (inputs is not None or shapes):
        raise PerflabError(
            "--inputs or --shape says what is run, and no outputs are compared, so --samples has no use."
        )
    samples = samples_for(model, samples, inputs is None and not shapes)
    return (None if inputs is None and samples is not None else inputs_for(model, inputs, shapes)), samples
