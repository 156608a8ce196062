"""`passes`: what an engine can do to a graph, and what it did to this one."""

import dataclasses

import pandas as pd

from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.engines.protocol import InputSpec, Settings
from perflab.graph.accounts import PipelineReport
from perflab.models.rewriting import own_passes
from perflab.models.sources import label, short_label
from perflab.models.variants import Variant
from perflab.runner.context import Context
from perflab.runner.effects import Effect, changes_table
from perflab.runner.pass_tables import passes_table, pipeline_findings, pipeline_tables, plan_meta
from perflab.workloads.inputs.feed import make_feed
from perflab.workloads.inputs.shapes import complete_shapes, read_shapes, shapes_of
from perflab.workloads.samples.mix import users_own


def list_passes(variant: Variant, inputs: object, shapes: object, context: Context) -> Result:
    inputs = context.cache.staging.offer(variant.model, inputs, shapes)
    engine, file = variant.engine, context.cache.source(variant)
    context.cache.check(variant)
    # Reading the inputs names the fault in a bad file better than the engine does.
    specs = context.cache.inputs(variant)
    feed = None if inputs is None else make_feed(specs, inputs, shapes)
    sizes, assumed = (shapes_of(feed.values), {}) if feed else _sizes(specs, shapes)
    given = users_own(None, [feed] if feed else [])
    variant = dataclasses.replace(variant.at_shapes(sizes, specs), calibration=given)
    graph = context.cache.graph(variant, thorough=True)
    frame = pd.DataFrame([dataclasses.asdict(report) for report in graph.passes]).rename(columns={"name": "pass"})
    frame = frame.astype({"seconds": "float64"}).assign(owner=engine.name, fired=frame["rewrites"].astype(float) > 0)
    columns = ["pass", "owner", "enabled", "fired", "rewrites", "seconds", "level", "switchable", "description"]
    fired = frame.loc[frame["fired"] & frame["switchable"], "pass"]
    effects, findings = [], []
    if variant.settings != Settings(options=engine.libraries) or variant.passes:
        defaults = variant.with_defaults()
        try:
            effects.append(Effect(variant, graph, defaults, context.cache.graph(defaults)))
            findings.append(effects[0].finding())
        except PerflabError as error:
            findings.append(f"The model loads only with these settings. With the defaults: {error}")
    if graph.caveat and not effects:
        findings.append(graph.caveat)
    if len(fired):
        findings.append(f'To see what a pass is worth, race it: run MODEL --vs "--off {fired.iloc[-1]}".')
    operators = pd.DataFrame(sorted(graph.operators.items(), key=lambda row: -row[1]), columns=["op", "nodes"])
    if not frame["switchable"].any():
        findings.append(f"{engine.name} has no switch for any of its passes. Its options are what can be raced.")
    extra: dict[str, pd.DataFrame] = {}
    if own_passes(engine, file):
        ours, extra, notes = _own_passes(variant, assumed, context)
        frame, findings = pd.concat([frame, ours], ignore_index=True), findings + notes
    tables = {"passes": frame[columns], "operators": operators, "changes": changes_table(effects), **extra}
    meta = {"model": label(variant.model), "options": variant.describe(), "versions": context.pool.versions}
    return Result("passes", short_label(variant.model), tables, meta | plan_meta(tables), findings)


def _sizes(specs: list[InputSpec], shapes: object) -> tuple[dict[str, tuple[int, ...]], dict[str, int]]:
    wanted = read_shapes(shapes, specs)
    try:
        return complete_shapes(specs, *wanted)
    except PerflabError:
        return {}, {}


def _own_passes(
    variant: Variant, assumed: dict[str, int], context: Context
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame], list[str]]:
    """Rows for perflab's passes: what those that are on did, and what the exact ones would do in `optimize`."""
    cache = context.cache
    known = own_passes(variant.engine, cache.source(variant))
    context.progress.show(0.5, "trying perflab's passes")
    chosen = cache.trial(variant, variant.specs) if variant.passes else PipelineReport({}, {}, {}, None)
    try:
        trial, notes = cache.trial(variant, [spec for spec in known.values() if spec.standard]), []
    except PerflabError as error:
        trial, notes = chosen, [f"perflab's own passes could not be tried. {error}"]
    rows = passes_table(dataclasses.replace(trial, accounts=trial.accounts | chosen.accounts))
    rows.loc[~rows["enabled"], "seconds"] = float("nan")
    rows = rows.assign(enabled=rows["pass"].isin(variant.passes), switchable=True)[rows["pass"].isin(known)]
    extra = {name: table for name, table in pipeline_tables(chosen).items() if name not in ("passes", "operators")}
    return (
        rows.assign(fired=rows["enabled"] & (rows["rewrites"] > 0)),
        extra,
        notes + pipeline_findings(chosen, assumed),
    )
