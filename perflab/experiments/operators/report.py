"""From the variants that the user named to an `ops` result."""

import math
from collections.abc import Iterator
from statistics import mean, median

import pandas as pd

from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.engines.operators import profiler_of
from perflab.experiments.feeds.shapes import show_shape
from perflab.experiments.models.sources import label, short_label
from perflab.experiments.models.written import model_of
from perflab.experiments.operators.turns import Subject, profile_operators
from perflab.experiments.racing.fixture import Fixture, RacePlan
from perflab.experiments.variants import Variant
from perflab.experiments.workshop import Workshop
from perflab.timeline.operator_tables import operator_tables

_MUCH_OVERHEAD = 1.25
_COLUMNS = ["variant", "engine", "runs", "unprofiled_s", "profiled_s", "overhead", "operators_s", "outside_s", "error"]


def operator_result(
    model: object, variants: list[Variant], inputs: object, shapes: object, runs: int, shop: Workshop
) -> Result:
    for variant in variants:
        profiler_of(variant.engine)
    # Staged and fed as for a race whose outputs go unchecked.
    fixture = Fixture(RacePlan(model_of(model), variants, inputs, shapes), shop)
    members = {variant.name: fixture.enter(variant) for variant in variants}
    subjects = [Subject(each.variant, each.feed) for each in members.values()]
    together = profile_operators(subjects, runs, shop)
    profiles = {each.variant.name: (each.totals.nodes, each.totals.runs) for each in subjects if each.totals}
    if not profiles:
        raise PerflabError(subjects[0].failure)
    tables = operator_tables(profiles)
    tables["variants"] = pd.DataFrame(map(_figures, subjects), columns=_COLUMNS)
    given = [(name, value) for each in subjects for name, value in each.feed.values.items()]
    rows = [
        (name, show_shape(getattr(value, "shape", None)), str(getattr(value, "dtype", ""))) for name, value in given
    ]
    tables["inputs"] = pd.DataFrame(list(dict.fromkeys(rows)), columns=["input", "shape", "dtype"])
    meta = {
        "model": label(model),
        "versions": shop.versions,
        "options": {"runs": runs},
        "variants": {each.name: {"model": label(each.model), **each.describe()} for each in variants},
    }
    return Result(
        "ops", short_label(model), tables, meta, [*_findings(subjects, tables, together), *shop.staging.notes]
    )


def _figures(subject: Subject) -> tuple[object, ...]:
    """The overhead is the median over the turns, each of which ran both ways at nearly the same time."""
    head = subject.variant.name, subject.variant.engine.name
    if subject.totals is None:
        return *head, 0, *[math.nan] * 5, subject.failure
    plain, profiled = ([each for turn in subject.times[way] for each in turn] for way in (False, True))
    overhead = median(median(on) / median(off) for off, on in zip(*subject.times.values(), strict=True))
    inside = sum(each.total_s for each in subject.totals.nodes) / subject.totals.runs
    return (
        *head,
        subject.totals.runs,
        median(plain),
        median(profiled),
        overhead,
        inside,
        max(0, mean(profiled) - inside),
        "",
    )


def _findings(subjects: list[Subject], tables: dict[str, pd.DataFrame], together: bool) -> Iterator[str]:
    for each in subjects:
        if each.failure:
            yield f"{each.variant.name!r} failed: {each.failure}"
    yield from dict.fromkeys(note for each in subjects if each.totals for note in each.totals.notes)
    if tables["variants"]["overhead"].max() > _MUCH_OVERHEAD:
        yield "The profiler adds much the same time to every node, so small ones look dearer than they are."
    if not together:
        yield "The models don't fit in memory together, so they were measured one after another, and drift weighs more."
    if len(subjects) > 1:
        yield "Outputs were not checked, and these times have no interval. `run` gives both."
    if assumed := {name: size for each in subjects for name, size in each.feed.assumed.items()}:
        sizes = ", ".join(f"{name} = {size}" for name, size in assumed.items())
        yield f"Assumed {sizes}. Set other sizes with --shape."
