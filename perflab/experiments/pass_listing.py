"""`passes`: what an engine can do to a graph, and what it did to this one."""

import dataclasses

import pandas as pd

from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.engines.host import Host
from perflab.engines.protocol import InputSpec, Settings
from perflab.experiments.effects import Effect, changes_table
from perflab.experiments.pipeline_report import passes_table, pipeline_findings, pipeline_tables, plan_meta
from perflab.experiments.rewriting import open_rewriter
from perflab.experiments.shapes import complete_shapes
from perflab.experiments.sources import label, short_label
from perflab.experiments.variants import Variant
from perflab.experiments.workshop import Workshop
from perflab.graph.passes.catalogue import catalogue
from perflab.graph.report import PipelineReport


def list_passes(variant: Variant, shop: Workshop) -> Result:
    engine, file = variant.engine, shop.source(variant)
    shop.ask(engine, Host.check, variant.settings)
    # Reading the inputs names the fault in a bad file better than the engine does.
    specs = shop.ask(engine, Host.inputs, file)
    graph = shop.graph(variant, thorough=True)
    frame = pd.DataFrame([dataclasses.asdict(report) for report in graph.passes]).rename(columns={"name": "pass"})
    frame = frame.astype({"seconds": "float64"}).assign(owner=engine.name, fired=frame["rewrites"] > 0)
    columns = ["pass", "owner", "enabled", "fired", "rewrites", "seconds", "level", "switchable", "description"]
    fired = frame.loc[frame["fired"] & frame["switchable"], "pass"]
    effects, findings = [], []
    if variant.settings != Settings() or variant.passes:
        defaults = dataclasses.replace(variant, name=f"{engine.name}'s defaults", settings=Settings(), passes=())
        try:
            effects.append(Effect(variant, graph, defaults, shop.graph(defaults)))
            findings.append(effects[0].finding())
        except PerflabError as error:
            findings.append(f"The model loads only with these settings. With the defaults: {error}")
    if len(fired):
        findings.append(f'To see what a pass is worth, race it: run MODEL --vs "--off {fired.iloc[-1]}".')
    operators = pd.DataFrame(sorted(graph.operators.items(), key=lambda row: -row[1]), columns=["op", "nodes"])
    ours, extra, notes = _own_passes(variant, specs, shop)
    frame, findings = pd.concat([frame, ours], ignore_index=True), findings + notes
    tables = {"passes": frame[columns], "operators": operators, "changes": changes_table(effects), **extra}
    meta = {"model": label(variant.model), "options": variant.describe(), "versions": shop.versions}
    return Result("passes", short_label(variant.model), tables, meta | plan_meta(tables), findings)


def _own_passes(
    variant: Variant, specs: list[InputSpec], shop: Workshop
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame], list[str]]:
    """Rows for perflab's passes: what those that are on did, and what the exact ones would do in `optimize`."""
    known, source = catalogue(), shop.source(variant)
    try:
        shapes, assumed = complete_shapes(specs, {}, {})
    except PerflabError:
        shapes, assumed = {}, {}
    shop.progress.show(0.5, "trying perflab's passes")
    with open_rewriter(shop.hire()) as rewriter:
        chosen = PipelineReport({}, {}, {}, None)
        if variant.passes:
            chosen = rewriter.rewrite(source, [known[name] for name in variant.passes], None, shapes)
        try:
            trial, notes = (
                rewriter.rewrite(source, [spec for spec in known.values() if spec.standard], None, shapes),
                [],
            )
        except PerflabError as error:
            trial, notes = chosen, [f"perflab's own passes could not be tried. {error}"]
    rows = passes_table(dataclasses.replace(trial, accounts=trial.accounts | chosen.accounts))
    rows.loc[~rows["enabled"], "seconds"] = float("nan")
    rows = rows.assign(enabled=rows["pass"].isin(variant.passes), switchable=True)
    extra = {name: table for name, table in pipeline_tables(chosen).items() if name not in ("passes", "operators")}
    return (
        rows.assign(fired=rows["enabled"] & (rows["rewrites"] > 0)),
        extra,
        notes + pipeline_findings(chosen, assumed),
    )
