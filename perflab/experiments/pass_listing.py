"""`passes`: what an engine can do to a graph, and what it did to this one."""

import dataclasses

import pandas as pd

from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.engines.host import Host
from perflab.engines.protocol import Settings
from perflab.experiments.effects import Effect, changes_table
from perflab.experiments.sources import label, short_label
from perflab.experiments.variants import Variant
from perflab.experiments.workshop import Workshop


def list_passes(variant: Variant, shop: Workshop) -> Result:
    engine, file = variant.engine, shop.file(variant)
    shop.ask(engine, Host.check, variant.settings)
    # Reading the inputs names the fault in a bad file better than the engine does.
    shop.ask(engine, Host.inputs, file)
    graph = shop.graph(variant, thorough=True)
    frame = pd.DataFrame([dataclasses.asdict(report) for report in graph.passes]).rename(columns={"name": "pass"})
    frame = frame.astype({"seconds": "float64"}).assign(owner=engine.name, fired=frame["rewrites"] > 0)
    columns = ["pass", "owner", "enabled", "fired", "rewrites", "seconds", "level", "switchable", "description"]
    fired = frame.loc[frame["fired"] & frame["switchable"], "pass"]
    effects, findings = [], []
    if variant.settings != Settings():
        defaults = dataclasses.replace(variant, name=f"{engine.name}'s defaults", settings=Settings())
        try:
            effects.append(Effect(variant, graph, defaults, shop.graph(defaults)))
            findings.append(effects[0].finding())
        except PerflabError as error:
            findings.append(f"The model loads only with these settings. With the defaults: {error}")
    if len(fired):
        findings.append(f'To see what a pass is worth, race it: run MODEL --vs "--off {fired.iloc[-1]}".')
    operators = pd.DataFrame(sorted(graph.operators.items(), key=lambda row: -row[1]), columns=["op", "nodes"])
    tables = {"passes": frame[columns], "operators": operators, "changes": changes_table(effects)}
    meta = {"model": label(variant.model), "options": variant.describe(), "versions": shop.versions}
    return Result("passes", short_label(variant.model), tables, meta, findings)
