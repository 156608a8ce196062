"""What a race of models adds to the figures and findings that any race has."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

import pandas as pd

from perflab.accuracy.comparison import Comparison
from perflab.core.findings import caveats, faults, notes
from perflab.core.frames import TEXT
from perflab.core.machine import usable_cores
from perflab.core.paths import without_home
from perflab.core.result import Result, extended
from perflab.models.sources import label, short_label
from perflab.runner.checking.reference import Reference
from perflab.runner.checking.summary import (
    UNCHECKED,
    accuracy_tables,
    check_columns,
    check_options,
    own_findings,
    reference_findings,
)
from perflab.runner.checking.terms import NO_CHECK
from perflab.runner.context import Context
from perflab.runner.effects import Effect, changes_table
from perflab.runner.fixture import Fixture
from perflab.runner.group import PreparedVariant, WorkerGroup
from perflab.runner.mixes import coverage, crossovers, mix_tables, overloads
from perflab.timing.outcome import Outcome, too_many_threads
from perflab.workloads.inputs.feed import feed_findings
from perflab.workloads.inputs.shapes import show_shape
from perflab.workloads.samples.mix import Samples

_TWIN = "{!r} executes the same graph with the same settings as {!r}, so any gap between their times is noise."


def race_result(
    kind: str, outcome: Outcome, group: WorkerGroup, fixture: Fixture, effects: Sequence[Effect] = ()
) -> Result:
    members, model, load = list(group.members.values()), fixture.plan.model, fixture.plan.load
    raced, mix = (
        variants_result(kind, model, outcome, group, fixture.context, effects),
        fixture.samples if load.mix else None,
    )
    tables = {"inputs": _inputs_table(members, mix, model)}
    traffic = overloads(raced.frame, load.rate) if load.rate else []
    if mix:
        running = outcome.measurements.running
        running = list(dict.fromkeys([members[0].variant.name, *running]))
        tables |= mix_tables(raced.tables["samples"], mix, running, outcome.margin)
        traffic += crossovers(tables.get("sizes"), mix.measured_input) + coverage(tables["mix"], len(mix))
    meta: dict[str, Any] = {
        "options": check_options(fixture.reference) | load.options() | {"samples": len(fixture.samples or ())},
    } | ({"measured_input": mix.measured_input} if mix else {})
    findings = [*_check_findings(members, fixture.reference), *traffic, *raced.findings]
    return extended(replace(raced, findings=findings), tables, meta)


def variants_result(
    kind: str, model: object, outcome: Outcome, group: WorkerGroup, context: Context, effects: Sequence[Effect]
) -> Result:
    """What holds on any workload."""
    members, staging, versions = list(group.members.values()), context.cache.staging, context.pool.versions
    raced = outcome.result(kind, short_label(model), [each.variant.name for each in members if each.is_wrong])
    tables = {
        "summary": raced.frame.assign(**_columns(members, raced.tables["samples"], versions)),
        "changes": changes_table(effects),
        "logs": logs_table(staging.logs | {each.variant.name: each.log for each in members}),
        **accuracy_tables({each.variant.name: each.comparison for each in members}),
    }
    meta: dict[str, Any] = {
        "variants": {
            each.variant.name: {"model": label(_given(each, model)), **each.variant.describe()} for each in members
        },
        "output_notes": {each.variant.name: list(each.comparison.notes) for each in members if each.comparison},
        "took_turns": group.took_turns,
        "same_graph": [each.variant.name for each in members if each.variant.name in outcome.measurements.twins],
        "model": label(model),
        "versions": versions,
    }
    findings = [
        *notes("engine", *(f"In {each.variant.name!r}, {note}" for each in members for note in each.notes)),
        *notes("effect", *(effect.finding() for effect in effects)),
        *notes("same graph", *(_TWIN.format(name, members[0].variant.name) for name in meta["same_graph"])),
        *raced.findings,
        *_conditions(members, group.took_turns),
        *notes("converted", *staging.notes),
    ]
    return extended(replace(raced, findings=findings), tables, meta)


def _columns(members: list[PreparedVariant], samples: pd.DataFrame, versions: dict[str, str]) -> dict[str, Any]:
    runs = samples.groupby("variant")["heat"].nunique()
    own = dict.fromkeys(key for each in members for figures in each.figures for key in figures)
    return {
        **check_columns([each.comparison or Comparison() for each in members]),
        "load_s": [_typical(each.load_s) for each in members],
        "first_s": [_typical(each.first_s) for each in members],
        "peak_rss_bytes": [_typical(each.peak_bytes) for each in members],
        "threads": [math.nan if each.threads is None else each.threads for each in members],
        **{key: [_typical([one[key] for one in each.figures if key in one]) for each in members] for key in own},
        "workers": [int(runs.get(each.variant.name, 0)) for each in members],
        "digest": pd.array([each.digest for each in members], dtype=TEXT),
        "engine_version": pd.array([versions.get(each.variant.version_key) for each in members], dtype=TEXT),
    }


def _typical(values: Sequence[float]) -> float:
    return float(median(values)) if values else math.nan


def _given(prepared: PreparedVariant, model: object) -> object:
    """A file that perflab quantised is a temporary one."""
    return model if prepared.variant.quantized else prepared.variant.model


def _inputs_table(members: list[PreparedVariant], mix: Samples | None, model: object) -> pd.DataFrame:
    rows = [
        (
            label(_given(prepared, model)),
            name,
            mix.shown_shape(name) if mix else show_shape(getattr(value, "shape", None)),
            str(getattr(value, "dtype", type(value).__name__)),
            name in prepared.feed.generated,
        )
        for prepared in members
        for name, value in prepared.feed.values.items()
    ]
    return pd.DataFrame(list(dict.fromkeys(rows)), columns=["model", "input", "shape", "dtype", "generated"])


def _check_findings(members: list[PreparedVariant], reference: Reference | None) -> Iterator[str]:
    if reference is None:
        yield UNCHECKED
        return
    coarser = {each.variant.name for each in members if each.is_coarser}
    judged = [(each.variant, each.comparison) for each in members if each.comparison]
    for variant, found in judged:
        if found.differs:
            is_other = variant.model is not members[0].variant.model
            remedies = ["It computes in a lower precision, so expect some loss."] * (variant.name in coarser)
            remedies += ["If that is acceptable, raise --tolerance."] * math.isfinite(found.error)
            remedies += [f"If it is meant to be a different model, {NO_CHECK}."] * is_other
            yield from faults("wrong", " ".join([f"{variant.name!r} is wrong: {found.mismatch}.", *remedies]))
    yield from reference_findings(reference)
    for variant, found in judged:
        yield from own_findings(found, reference, repr(variant.name))


def _conditions(members: list[PreparedVariant], took_turns: bool) -> Iterator[str]:
    for prepared in members:
        yield from too_many_threads(
            repr(prepared.variant.name), prepared.threads or 1, usable_cores(), "Try --threads {}."
        )
    if len({each.threads for each in members if each.threads and each.variant.settings.threads is None}) > 1:
        yield from caveats(
            "other threads", "The engines' default thread counts differ. For a like-for-like race, pass --threads."
        )
    if took_turns:
        yield from caveats(
            "took turns",
            "The variants don't fit in memory together, so they took turns, one loaded at a time. "
            "Drift weighs more that way, and the intervals are wider.",
        )
    yield from feed_findings([prepared.feed for prepared in members])


def logs_table(logs: Mapping[str, str]) -> pd.DataFrame:
    rows = [(name, without_home(log)) for name, log in logs.items()]
    return pd.DataFrame([row for row in rows if row[1].strip()], columns=["source", "log"], dtype=TEXT)
