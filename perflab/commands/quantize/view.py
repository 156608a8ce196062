"""The view of a `quantize` result."""

import math
from collections.abc import Iterator
from dataclasses import replace

from perflab.accuracy.scores import TOO_FEW
from perflab.commands.shared.generation_view import gain_in_words, generation_blocks, generation_columns, is_generation
from perflab.commands.shared.mix_view import mean_column, ratio_title
from perflab.commands.shared.node_names import with_modules
from perflab.commands.shared.race_view import race_headlines
from perflab.commands.shared.ratios import ratio_columns
from perflab.commands.shared.recommending import search_recommendation
from perflab.core import units
from perflab.core.findings import as_findings
from perflab.core.paths import without_home
from perflab.core.result import Result
from perflab.render.drawing import plot_of
from perflab.render.frame_tables import frame_table
from perflab.render.view import Block, Column, Image, Layout, Listing, Table
from perflab.reports.recommendation import Recommendation, Stance
from perflab.store.entries import Headline

_MOST_LAYERS = 20
_ROUGH = "The search's own ratios and errors are rough. They chose what to judge, and are no part of the verdict."
_TRIED = {"variant": "candidate", "ratio": "ratio", "error": "error", "outcome": "outcome"}


def quantize_view(result: Result) -> Layout:
    meta, frame, tried = result.meta, result.frame, result.tables["search"]
    blocks: list[Block] = [_race_table(result)] if "summary" in result.tables else []
    if is_generation(result) and blocks:
        blocks += generation_blocks(result)
    if len(result.tables["front"]):
        blocks.append(Image("Speed against error", plot_of(result), note=_ROUGH))
    if meta["candidate"]:
        blocks.append(_left_table(result))
    if meta["code"]:
        blocks.append(Listing("The model in plain code", meta["code"].strip()))
    titles = {"node": "layer", "op": "op", "precision": "precision", "error_alone": "error alone", "saved_s": "saves"}
    note = f"The error alone is {meta['guide']} of the outputs, with only that layer quantised."
    by_error = with_modules(frame[frame["error_alone"].notna()]).sort_values("error_alone", ascending=False)
    titles |= {"reason": "left because"}
    blocks += [frame_table(by_error, titles, _MOST_LAYERS, "The layers with most error", note)] * bool(len(by_error))
    if len(tried):
        blocks.append(
            frame_table(
                tried, _TRIED, len(tried), f"All that was tried: {units.counted(len(tried), 'candidate')}", _ROUGH
            )
        )
    if left := meta["left_out"]:
        columns = [Column.of("recipe", list(left), numeric=False), Column.of("why", list(left.values()), numeric=False)]
        blocks.append(Table(columns, "Recipes that were left out", folded=bool(len(tried))))
    parts = meta["parts"]
    first = f"{parts['calibration']:,} samples to calibrate, {parts['search']:,}"
    first = units.counted(parts["search"], "prompt") if is_generation(result) else first
    context = [
        f"{first} to search, {parts['verdict']:,} to judge",
        units.seconds(meta["wall_s"], 2),
    ]
    return Layout(context, _lead(result), blocks)


def _lead(result: Result) -> str:
    meta, race = result.meta, result.tables.get("summary")
    name, limit, noun = (
        meta["candidate"],
        meta["options"]["tolerance"],
        "prompts" if is_generation(result) else "samples",
    )
    if meta["output"] and race is not None:
        sizes = f"{units.size(meta['file_bytes'])}, from {units.size(meta['float_bytes'])}"
        return (
            f"Wrote {without_home(meta['output'])!r} ({sizes}): {name}. Raced afresh against the default, it "
            f"{gain_in_words(result, race.iloc[-1])}. "
            f"{unseen_accuracy(result)}"
        )
    if meta["ended"] == "interrupt":
        return "There is no verdict, and nothing was written."
    if name is None:
        return "No recipe could be measured, so nothing was written."
    said = f"Nothing both holds the limit of {limit:g} and is proven faster, so nothing was written. "
    said += f"The nearest is {name!r}"
    if race is not None and (last := race.iloc[-1])["outputs"] == "match":
        return f"{said}: it holds the limit, but raced afresh its verdict is {last['verdict']}."
    if meta["accuracy"]:
        return f"{said}: it held in the search, but on unseen {noun} {meta['accuracy']}."
    row = result.tables["search"].query("chosen").iloc[0]
    return (
        f"{said}: it takes about {row['ratio']:.2f} of the default's time, and {meta['metric']} is {row['error']:.2g}."
    )


def unseen_accuracy(result: Result) -> str:
    meta, noun = result.meta, "prompts" if is_generation(result) else "samples"
    said = f"On unseen {noun}, {meta['accuracy']}. {meta['uncertainty'] or ''}".strip()
    return said + f" {TOO_FEW} {noun} to support that limit." * _has_too_few(result)


def _has_too_few(result: Result) -> bool:
    return any(each.kind == "too few samples" for each in as_findings(result.findings))


def _race_table(result: Result) -> Table:
    race = result.tables["summary"]
    if is_generation(result):
        return Table([Column.of("model", list(race["variant"]), numeric=False), *generation_columns(race)])
    errors = race["metric" if "metric" in race else "max_error"]
    return Table(
        [
            Column.of("model", list(race["variant"]), numeric=False),
            *(Column.of(name, [units.seconds(each, 2) for each in race[f"{name}_s"]]) for name in ("median", "p95")),
            *mean_column(result, race),
            *ratio_columns(race, ratio_title(result)),
            Column.of("error", ["" if math.isnan(each) else f"{each:.2g}" for each in errors]),
            Column.of("peak memory", list(map(units.size, race["peak_rss_bytes"]))),
        ]
    )


def _left_table(result: Result) -> Table:
    meta, frame = result.meta, result.frame
    left = frame.groupby("reason", sort=False).agg(
        layers=("node", "size"), time_s=("float_s", "sum"), weights=("weights", "sum")
    )
    shares = (units.percent(round(meta[f"{each}_share"], 2)) for each in ("time", "weight"))
    whose = "The quantised layers" if meta["output"] else "In the nearest candidate, the quantised layers"
    title = "{} had {} of the float model's time, and {} of its weights".format(whose, *shares)
    if is_generation(result):
        title = f"{whose} have {units.percent(round(meta['weight_share'], 2))} of the float model's weights"
        own = frame.groupby(["precision", frame["reason"].fillna("")]).agg(
            layers=("node", "size"), weights=("weights", "sum")
        )
        titles = {"precision": "precision", "layers": "layers", "weights": "weights", "reason": "because"}
        return replace(frame_table(own.reset_index(), titles, len(own), title), folded=False)
    titles = {"reason": "left in float because", "layers": "layers", "time_s": "their time", "weights": "weights"}
    table = frame_table(
        left.reset_index(), titles, len(left), title, "Operators with no weights have the rest of the time."
    )
    return replace(table, columns=[replace(each, code=False) for each in table.columns], folded=False)


def quantize_headlines(result: Result) -> Iterator[Headline]:
    if (race := result.tables.get("summary")) is not None:
        yield from race_headlines(replace(result, tables={"summary": race}))


def quantize_recommendation(result: Result) -> Recommendation:
    found = search_recommendation(result, unseen_accuracy(result) if result.meta["output"] else "")
    if result.meta["output"]:
        sizes = f"{units.size(result.meta['float_bytes'])} to {units.size(result.meta['file_bytes'])}"
        return replace(found, gain=f"{found.gain} The file goes from {sizes}.", is_unsure=_has_too_few(result))
    action = f"Keep {found.subject} as it is." if found.stance != Stance.AGAIN else found.action
    return replace(found, stance=min(found.stance, Stance.KEEP), action=action, gain=_lead(result), accuracy="")
