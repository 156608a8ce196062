"""What a race of models adds to the figures and findings that any race has."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

import pandas as pd

from perflab.accuracy.comparison import Comparison
from perflab.core.frames import TEXT
from perflab.core.machine import usable_cores
from perflab.core.result import Result
from perflab.models.sources import label, short_label
from perflab.runner.checking.reference import NO_CHECK, Reference
from perflab.runner.checking.summary import check_columns, check_options, own_findings, reference_findings
from perflab.runner.effects import Effect, changes_table
from perflab.runner.fixture import Fixture
from perflab.runner.group import PreparedVariant, WorkerGroup
from perflab.runner.logs import logs_table
from perflab.timing.advice import too_many_threads
from perflab.timing.outcome import Outcome
from perflab.workloads.inputs.shapes import assumed_sizes, show_shape


def race_result(kind: str, outcome: Outcome, group: WorkerGroup, fixture: Fixture, effects: list[Effect]) -> Result:
    plan, shop, members = fixture.plan, fixture.shop, group.members
    wrong = [name for name, prepared in members.items() if prepared.is_wrong]
    result = outcome.result(kind, short_label(plan.model), wrong)
    _add_model_figures(result, group, effects, fixture.reference)
    versions = [shop.versions.get(each.variant.version_key) for each in members.values()]
    result.frame["engine_version"] = pd.array(versions, dtype=TEXT)
    result.findings += shop.staging.notes
    result.tables["logs"] = logs_table(shop.staging.logs | {name: each.log for name, each in members.items()})
    result.meta |= {"model": label(plan.model), "versions": shop.versions}
    result.meta["options"] |= check_options(fixture.reference)
    return result


def _add_model_figures(result: Result, group: WorkerGroup, effects: list[Effect], reference: Reference | None) -> None:
    members = list(group.members.values())
    frame = result.frame
    for column, values in check_columns([each.comparison or Comparison() for each in members]).items():
        frame[column] = values
    frame["load_s"] = [_typical(each.load_s) for each in members]
    frame["first_s"] = [_typical(each.first_s) for each in members]
    frame["peak_rss_bytes"] = [_typical(each.peak_bytes) for each in members]
    frame["threads"] = [math.nan if each.threads is None else each.threads for each in members]
    for column in dict.fromkeys(key for each in members for figures in each.figures for key in figures):
        frame[column] = [_typical([own[column] for own in each.figures if column in own]) for each in members]
    process_runs = result.tables["samples"].groupby("variant")["heat"].nunique()
    frame["workers"] = [int(process_runs.get(name, 0)) for name in frame["variant"]]
    frame["digest"] = pd.array([each.digest for each in members], dtype=TEXT)
    result.tables |= {"changes": changes_table(effects), "inputs": _inputs_table(members)}
    result.meta["variants"] = {
        each.variant.name: {"model": label(each.variant.model), **each.variant.describe()} for each in members
    }
    result.meta["output_notes"] = {
        each.variant.name: list(each.comparison.notes) for each in members if each.comparison
    }
    result.meta["took_turns"] = group.took_turns
    result.findings[:] = [
        *_check_findings(members, reference),
        *(f"In {each.variant.name!r}, {note}" for each in members for note in each.notes),
        *(effect.finding() for effect in effects),
        *result.findings,
        *_conditions(members, group.took_turns),
    ]


def _typical(values: Sequence[float]) -> float:
    return float(median(values)) if values else math.nan


def _inputs_table(members: list[PreparedVariant]) -> pd.DataFrame:
    rows = [
        (
            label(prepared.variant.model),
            name,
            show_shape(getattr(value, "shape", None)),
            str(getattr(value, "dtype", type(value).__name__)),
            name in prepared.feed.generated,
        )
        for prepared in members
        for name, value in prepared.feed.values.items()
    ]
    return pd.DataFrame(list(dict.fromkeys(rows)), columns=["model", "input", "shape", "dtype", "generated"])


def _check_findings(members: list[PreparedVariant], reference: Reference | None) -> Iterator[str]:
    if reference is None:
        yield "Outputs were not checked."
        return
    judged = [(each.variant, each.comparison) for each in members if each.comparison]
    for variant, found in judged:
        if found.differs:
            is_other = variant.model is not members[0].variant.model
            advice = ["If that is acceptable, raise --tolerance."] * math.isfinite(found.error)
            advice += [f"If it is meant to be a different model, {NO_CHECK}."] * is_other
            yield " ".join([f"{variant.name!r} is wrong: {found.mismatch}.", *advice])
    yield from reference_findings(reference)
    for variant, found in judged:
        yield from own_findings(found, reference, repr(variant.name))


def _conditions(members: list[PreparedVariant], took_turns: bool) -> Iterator[str]:
    for prepared in members:
        yield from too_many_threads(
            repr(prepared.variant.name), prepared.threads or 1, usable_cores(), "Try --threads {}."
        )
    if len({each.threads for each in members if each.threads and each.variant.settings.threads is None}) > 1:
        yield "The engines' default thread counts differ. For a like-for-like race, pass --threads."
    if took_turns:
        yield (
            "The variants don't fit in memory together, so they took turns, one loaded at a time. "
            "Drift weighs more that way, and the intervals are wider."
        )
    yield from assumed_sizes({name: size for prepared in members for name, size in prepared.feed.assumed.items()})
