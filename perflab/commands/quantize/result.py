"""The tables and findings of `quantize`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from perflab.accuracy.comparison import Comparison
from perflab.commands.quantize.search import FLOAT, NO_TIME, LayerSearch
from perflab.commands.quantize.trials import Trial
from perflab.commands.quantize.workbench import Plain
from perflab.core import units
from perflab.core.findings import Finding, advice, as_findings, caveats, notes
from perflab.core.frames import TEXT
from perflab.core.result import Result
from perflab.graph.quantizers.protocol import Layer
from perflab.graph.rows import rows_of_file
from perflab.graph.table import graph_table
from perflab.models.sources import label, short_label
from perflab.runner.checking.summary import accuracy_tables, check_options, own_findings
from perflab.runner.group import PreparedVariant
from perflab.store.entries import finite
from perflab.timing.measurements import Measurements
from perflab.timing.outcome import against_the_clock
from perflab.workers.worker import Worker
from perflab.workloads.samples.mix import Samples

_LAYERS = {"node": TEXT, "op": TEXT, "precision": TEXT, "error_alone": float, "saved_s": float}
_LAYERS |= {"float_s": float, "weights": "int64", "reason": TEXT, "module": TEXT}
_TRIED = {
    "variant": TEXT,
    "precision": TEXT,
    "engine": TEXT,
    "layers": "int64",
    "ratio": float,
    "error": float,
    "outcome": TEXT,
}
# The race's findings that are about its own brief timing of a part of the samples, or about a temporary file.
_OF_NO_USE = ("part of the mix", "converted", "overrun")


@dataclass
class Verdict:
    """`judged` has each candidate that met the unseen `samples`. `trial` is the last, and is `prepared` if it held."""

    judged: list[tuple[Trial, Comparison]] = field(default_factory=list)
    trial: Trial | None = None
    prepared: PreparedVariant | None = None
    samples: Samples | None = None
    file_bytes: int = 0
    default: Comparison | None = None
    race: Result | None = None
    measurements: Measurements | None = None
    handed: dict[str, Any] = field(default_factory=dict)
    interrupted: bool = False

    @property
    def passed(self) -> bool:
        return is_won(self.race)


def is_won(race: Result | None) -> bool:
    """By its last row, which must be both faster and right."""
    return race is not None and tuple(race.frame[["verdict", "outputs"]].iloc[-1]) == ("faster", "match")


def quantize_result(search: LayerSearch, verdict: Verdict, counts: Mapping[str, int], wall_s: float) -> Result:
    """The layers are those of the file that was written, or else of the nearest candidate."""
    fixture, bench, race = search.fixture, search.bench, verdict.race
    plan, cache = fixture.plan, fixture.context.cache
    shown = verdict.trial or next(iter(search.ranking()), None) or search.nearest()
    layers, tried = _layers(search, shown), _tried(search, shown)
    tables = {"layers": layers, "search": tried, "front": front_of(tried), **(race.tables if race else {})}
    found = verdict.judged[-1][1] if verdict.judged else None
    if shown and found:
        tables |= accuracy_tables({shown.name: found})
    for name in ("accuracy", "mix", "samples"):
        if verdict.samples and "sample" in tables.get(name, ()):
            tables[name] = tables[name].assign(sample=tables[name]["sample"].map(verdict.samples.place))
    tables["graph"] = graph_of(bench.plain, bench.worker, shown.name if shown else FLOAT, layers)
    output, quantized = verdict.handed.get("output"), layers[layers["precision"] != FLOAT]
    winner = verdict.prepared.variant if output and verdict.prepared else plan.variants[0]
    scores, terms = found.scores if found else None, bench.reference.terms
    meta: dict[str, Any] = (race.meta if race else {}) | {
        "model": label(plan.model),
        "versions": fixture.context.pool.versions,
        "options": (race.meta["options"] if race else {})
        | check_options(bench.reference)
        | {"budget": plan.budget, "samples": counts["given"]},
        "digests": cache.digests(plan.variants),
        "output": None,
        "code": None,
        **verdict.handed,
        "best": winner.describe() | ({"model": output} if output else {}),
        "candidate": shown and shown.name,
        "ended": "interrupt" if verdict.interrupted else "budget" if NO_TIME in search.left_out.values() else "clear",
        "wall_s": wall_s,
        "parts": dict(counts),
        "metric": terms.metric.words if terms.metric else "the max error",
        "guide": search.guide.words if search.guide else "the max error",
        "accuracy": found and (found.reason or found.account),
        "error": finite(scores.figure) if scores else None,
        "uncertainty": scores and scores.uncertainty,
        "float_bytes": cache.file_bytes(bench.base.file),
        "file_bytes": verdict.file_bytes or None,
        "time_share": float(quantized["float_s"].sum() / (sum(search.float_s.values()) or 1)),
        "weight_share": float(quantized["weights"].sum() / bench.plain.weights),
        "left_out": search.left_out,
    }
    if race and shown:
        meta["variants"][shown.name]["model"] = label(output) if output else "not written"
    findings: list[str] = [*_findings(search, verdict, counts, bool(output))]
    if race and verdict.measurements:
        own = against_the_clock(race.findings, verdict.measurements, 0, plan.budget)
        # The default is checked on only a few samples, which is no doubt about the winner.
        idle = own_findings(verdict.default or Comparison(), None, repr(plan.variants[0].name))
        findings += [each for each in as_findings(own) if each.kind not in _OF_NO_USE and each not in idle]
    if any(each.kind == "too few samples" for each in as_findings(findings)):
        share = f"{counts['verdict']:,} of your {counts['given']:,} samples"
        findings += advice(
            "verdict's share", f"Only {share} were kept for the verdict, so give more in that proportion."
        )
    late = f"It took {units.seconds(wall_s, 2)}, past the budget: a verdict needs one recipe, and fresh workers."
    findings += notes("overrun", late) * (wall_s > 1.1 * plan.budget)
    findings += [each for each in as_findings(cache.staging.notes) if each.kind == "converted input"]
    return Result("quantize", short_label(plan.model), tables, meta, findings)


def _layers(search: LayerSearch, trial: Trial | None) -> pd.DataFrame:
    rows, recipe = [], trial and trial.recipe
    saved, alone = recipe.costs.saved_s if recipe and recipe.costs else {}, recipe.alone if recipe else {}
    for place, layer in enumerate(search.bench.plain.layers):
        reason = _reason(trial, place, layer)
        precision = trial.recipe.precision if trial and not reason else FLOAT
        figures = alone.get(place), saved.get(place), search.float_s.get(place, math.nan), layer.weights
        rows.append((layer.name, layer.op, precision, *figures, reason, search.bench.plain.modules.get(layer.name, "")))
    return layers_table(rows)


def _reason(trial: Trial | None, place: int, layer: Layer) -> str | None:
    """Why it is left in float, if it is."""
    if trial is None:
        return "no recipe was measured"
    recipe, costs = trial.recipe, trial.recipe.costs
    if place in trial.choice or costs is None:
        return None
    if layer.nested:
        return "it lies in a branch or a loop"
    if place not in costs.saved_s:
        return f"{recipe.precision} doesn't take this {layer.op}"
    if costs.saved_s[place] <= 0:
        return "quantised, it is no faster"
    if costs.seconds(trial.choice | {place}) >= costs.seconds(trial.choice):
        return "its borders with float layers would cost more than it saves"
    return "it adds too much error for the time that it saves"


def _tried(search: LayerSearch, shown: Trial | None) -> pd.DataFrame:
    rows = []
    for trial in search.trials:
        recipe, ratio = trial.recipe, finite(search.bench.ratio(trial))
        count = len(trial.choice) if recipe.whole else len(search.bench.plain.layers)
        rows.append(
            (trial.name, recipe.precision, recipe.variant.engine.name, count, ratio, trial.error, trial.outcome)
        )
    return tried_table(rows, [each is shown for each in search.trials])


def tried_table(rows: Sequence[tuple[object, ...]], chosen: Sequence[bool]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=list(_TRIED)).astype(_TRIED).assign(chosen=pd.array(chosen, dtype=bool))
    return table.sort_values("ratio", kind="stable", ignore_index=True)


def layers_table(rows: Sequence[tuple[object, ...]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=list(_LAYERS)).astype(_LAYERS)


def front_of(tried: pd.DataFrame) -> pd.DataFrame:
    timed = tried[tried["ratio"].notna() & (tried["error"] < math.inf)]
    return timed[timed["error"] < timed["error"].cummin().shift(fill_value=math.inf)].reset_index(drop=True)


def graph_of(plain: Plain, worker: Worker, title: str, layers: pd.DataFrame) -> pd.DataFrame:
    graph, by_name = (
        graph_table({title: worker.call(rows_of_file, plain.file, plain.modules)}),
        layers.set_index("node"),
    )
    own = graph["node"].where(~graph["op"].isin(["input", "output"]))
    return graph.assign(
        precision=own.map(by_name["precision"]).fillna(""),
        time_s=own.map(by_name["float_s"]),
        error=own.map(by_name["error_alone"]),
    )


def _findings(search: LayerSearch, verdict: Verdict, counts: Mapping[str, int], written: bool) -> Iterator[Finding]:
    for trial, found in verdict.judged[:-1]:
        yield from caveats(
            "second verdict",
            f"{trial.name!r} held in the search, but on the unseen samples {found.mismatch}. "
            "The next candidate was judged on the same ones.",
        )
    if (precision := search.bench.reference.precision) != FLOAT:
        yield from caveats(
            "quantised already",
            f"The model is partly in {precision} already, so these errors add to its own. Pass its float source.",
        )
    spec = verdict.trial and verdict.trial.recipe.spec
    if written and spec and spec.saturates and search.bench.plain.full_range:
        yield from caveats(
            "full range",
            "The weights use all 8 bits, which is safe on this processor. An x86 one without VNNI may saturate: "
            "to ship to such a machine, run `quantize` there.",
        )
    if (used := sum(counts.values()) - counts["given"]) < counts["given"]:
        yield from notes(
            "part of the samples",
            f"It used {used:,} of the {counts['given']:,} samples: repeats count once, and the budget sets a limit.",
        )
    if search.grouped:
        yield from advice(
            "search",
            "There was no time for each layer alone, so neighbours share an error. A larger --budget may gain more.",
        )
    if late := [name for name, why in search.left_out.items() if why == NO_TIME]:
        yield from advice("search", f"The budget ended before {', '.join(late)} had been tried in full.")
