"""The tables and findings of `quantize` on prompts. They have the form that they have on samples."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from perflab.commands.quantize.language.search import Mixture, TokenSearch
from perflab.commands.quantize.result import front_of, graph_of, layers_table, tried_table
from perflab.commands.quantize.search import FLOAT
from perflab.core import units
from perflab.core.findings import Finding, advice, as_findings, caveats, notes
from perflab.core.result import Result
from perflab.models.sources import label, short_label
from perflab.runner.checking.summary import accuracy_tables
from perflab.runner.group import PreparedVariant
from perflab.store.entries import finite

# Of the race's findings, these are about its own brief timing, or about a temporary file.
_OF_NO_USE = ("part of the mix", "converted", "overrun", "effect", "unclear")


@dataclass
class Verdict:
    """`judged` has each candidate that met the `unseen` prompts, as its file."""

    unseen: list[int]
    judged: list[tuple[Mixture, PreparedVariant]] = field(default_factory=list)
    race: Result | None = None
    handed: dict[str, Any] = field(default_factory=dict)
    interrupted: bool = False


def quantize_result(search: TokenSearch, verdict: Verdict, wall_s: float) -> Result:
    fixture, race, reference = search.fixture, verdict.race, search.fixture.reference
    assert reference is not None
    plan, cache, default = fixture.plan, fixture.context.cache, search.default.variant
    shown, prepared = verdict.judged[-1] if verdict.judged else (search.nearest(), None)
    found, output, layers = prepared and prepared.comparison, verdict.handed.get("output"), _layers(search, shown)
    rows = [
        (
            each.name,
            _precision(each),
            default.engine.name,
            len(each.layers),
            finite(each.ratio),
            each.error,
            each.outcome,
        )
        for each in search.trials
    ]
    tried, name = tried_table(rows, [each is shown for each in search.trials]), shown.name if shown else FLOAT
    tables = {"layers": layers, "search": tried, "front": front_of(tried), **(race.tables if race else {})}
    tables |= accuracy_tables({name: found} if found else {})
    tables["graph"] = graph_of(search.plain, fixture.context.pool.reader(), name, layers)
    quantized, metric, prompts = layers[layers["precision"] != FLOAT], reference.terms.metric, fixture.prompts
    scores, used = found.scores if found else None, {"search": len(search.numbers), "verdict": len(verdict.unseen)}
    options = {"budget": plan.budget, "prompts": len(prompts), "new_tokens": prompts.new_tokens}
    meta: dict[str, Any] = (race.meta if race else {}) | {
        "model": label(plan.model),
        "versions": fixture.context.pool.versions,
        "options": (race.meta["options"] if race else {}) | reference.options() | options,
        "output": None,
        "code": None,
        **verdict.handed,
        "best": default.describe() | ({"model": output} if output else {}),
        "candidate": shown and shown.name,
        "ended": "interrupt" if verdict.interrupted else "clear",
        "wall_s": wall_s,
        "parts": {"given": len(prompts), "calibration": 0, **used},
        "metric": metric.words if metric else "the max error",
        "guide": "the KL divergence",
        "accuracy": found and (found.reason or found.account),
        "error": finite(scores.figure) if scores else None,
        "uncertainty": scores and scores.uncertainty,
        "float_bytes": cache.file_bytes(search.default.file),
        "file_bytes": prepared and cache.file_bytes(prepared.file),
        "time_share": float(quantized["float_s"].sum() / (layers["float_s"].sum() or 1)),
        "weight_share": float(quantized["weights"].sum() / search.plain.weights),
        "left_out": {},
    }
    if race:
        meta["variants"][name]["model"] = label(output) if output else "not written"
    return Result("quantize", short_label(plan.model), tables, meta, list(_findings(search, verdict, wall_s)))


def _precision(mixture: Mixture) -> str:
    return f"{mixture.base.precision} and {mixture.lower.precision}" if mixture.chosen else mixture.base.precision


def _layers(search: TokenSearch, shown: Mixture | None) -> pd.DataFrame:
    """A step's time, and what a whole recipe saves of it, are shared out by each layer's weights."""
    layers, taken = search.plain.layers, {place for each in search.wholes for place in each.layers}
    total, rows = sum(layers[place].weights for place in taken) or 1, []
    savings = {each.base.precision: finite(1 - each.ratio) for each in search.wholes}
    for place, layer in enumerate(layers):
        precision = shown.precision_of(place) if shown else FLOAT
        float_s = search.float_s * layer.weights / total * (place in taken)
        reason = "it adds too much error for the time that it saves"
        if place not in taken:
            reason = "only a row is read for each token" if layer.op == "Gather" else f"no recipe takes this {layer.op}"
        figures = search.alone.get(place), float_s * (savings.get(precision) or math.nan), float_s, layer.weights
        rows.append(
            (
                layer.name,
                layer.op,
                precision,
                *figures,
                reason if precision == FLOAT else None,
                search.plain.modules.get(layer.name, ""),
            )
        )
    return layers_table(rows)


def _findings(search: TokenSearch, verdict: Verdict, wall_s: float) -> Iterator[Finding]:
    plan, used = search.fixture.plan, len(search.numbers) + len(verdict.unseen)
    for mixture, prepared in verdict.judged[:-1]:
        assert prepared.comparison is not None
        yield from caveats(
            "second verdict",
            f"For {mixture.name!r}, on the unseen prompts {prepared.comparison.mismatch}. "
            "The next candidate was judged on the same ones.",
        )
    if used < (given := len(search.fixture.prompts)):
        yield from notes(
            "part of the samples",
            f"It used {used:,} of the {given:,} prompts: repeats count once, and the budget sets a limit.",
        )
    if search.grouped:
        yield from advice(
            "search",
            "There was no time for each layer alone, so like layers share an error. A larger --budget may gain more.",
        )
    raced = as_findings(verdict.race.findings if verdict.race else ())
    yield from (each for each in raced if each.kind not in _OF_NO_USE)
    if wall_s > 1.1 * plan.budget:
        yield from notes(
            "overrun", f"It took {units.seconds(wall_s, 2)}, past the budget: a verdict needs each recipe."
        )
