"""The view of a `tune` result, and its front of speed against error."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from perflab.commands.shared.generation_view import (
    gain_in_words,
    generation_blocks,
    generation_columns,
    generation_context,
    is_generation,
)
from perflab.commands.shared.mix_view import mean_column, ratio_title, size_blocks
from perflab.commands.shared.race_view import engines_of, measured_for, race_context
from perflab.commands.shared.ratios import ratio_columns, ratio_texts, rows_in_words
from perflab.commands.shared.recommending import search_recommendation
from perflab.commands.tune.application.view import application_plot, application_recommendation, application_view
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.paths import without_home
from perflab.core.result import Result
from perflab.render.view import Block, Column, Layout, Listing, Table
from perflab.reports.recommendation import Recommendation, Stance

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROUGH = "Ratios here are rough, and only chose what to confirm."
_LEAST_ERROR_SHOWN = 1e-8


def tune_view(result: Result) -> Layout:
    if "application" in result.meta:
        return application_view(result)
    frame, options = result.frame, result.meta["options"]
    rows = list(frame.itertuples())
    main = [
        Column.of("set-up", list(frame["variant"]), numeric=False),
        Column.of("median", [units.seconds(row.median_s, 2) for row in rows]),
        Column.of("p95", [units.seconds(row.p95_s, 2) for row in rows]),
        *[Column.of("calls/s", [units.rate(row.throughput_per_s, 2) for row in rows])] * (options["concurrency"] > 1),
        *mean_column(result, frame) * (options["concurrency"] == 1),
        *ratio_columns(frame, ratio_title(result)),
        *_errors(frame),
        Column.of("peak memory", [units.size(row.peak_rss_bytes) for row in rows]),
    ]
    blocks: list[Block] = [Table(main)]
    context = [f"goal: {options['goal']}", *race_context(result)]
    if is_generation(result):
        blocks = [Table([main[0], *generation_columns(frame)]), *generation_blocks(result)]
        context = [*engines_of(result), *generation_context(result), measured_for(result)]
    if code := result.meta.get("code"):
        blocks.append(Listing("The winner in plain code", code.strip(), folded=is_generation(result)))
    if len(front := result.tables["front"]) > 1:
        blocks.append(Table(_tried(front), "The front of speed against error", _ROUGH, folded=False))
    tried = result.tables["search"]
    if len(tried):
        blocks.append(Table(_tried(tried), f"All that was tried: {units.counted(len(tried), 'set-up')}", _ROUGH))
    blocks += size_blocks(result)
    return Layout(context, f"{_lead(result)} {rows_in_words(frame[:1], result)}".strip(), blocks)


def _errors(frame: pd.DataFrame) -> list[Column]:
    names = [name for name in ("max_error", "metric") if name in frame and frame[name].notna().any()]
    return [
        Column.of(name.replace("_", " "), ["" if math.isnan(each) else f"{each:.2g}" for each in frame[name]])
        for name in names
    ]


def _tried(table: pd.DataFrame) -> list[Column]:
    return [
        Column.of("set-up", list(table["variant"]), numeric=False),
        Column.of("ratio", ["" if math.isnan(each) else units.significant(each, 2) for each in table["ratio"]]),
        *_errors(table),
        Column.of("peak memory", list(map(units.size, table["peak_rss_bytes"]))),
        Column.of("outcome", list(table["outcome"]), numeric=False),
    ]


def _lead(result: Result) -> str:
    first, last, goal = result.frame.iloc[0], result.frame.iloc[-1], result.meta["options"]["goal"]
    if first["variant"] == result.meta["default"]:
        if len(result.frame) == 1:
            rivals = result.tables["search"]["ratio"].count() > 1
            return f"The answer is the default: {'nothing looked better' if rivals else 'nothing else was measured'}."
        return f"The answer is the default: raced afresh, the best of the search was {last['verdict']}."
    said = f"The winner is {first['variant']!r}."
    if first["verdict"] == "faster" and goal == "throughput":
        ratio = float(ratio_texts(first["ratio"], first["ratio_low"], first["ratio_high"], "faster")[0])
        said += f" Raced afresh, it has {units.significant(1 / ratio, 2)} times the default's throughput."
    elif first["verdict"] == "faster":
        said += f" Raced afresh against the default, it {gain_in_words(result, first)}."
    return f"{said} Its model is {without_home(result.meta['output'])!r}." if result.meta.get("output") else said


def tune_recommendation(result: Result) -> Recommendation:
    if "application" in result.meta:
        return application_recommendation(result)
    found, winner = search_recommendation(result), result.frame["variant"].iloc[0]
    if found.stance == Stance.CHANGE or winner == result.meta["default"]:
        return found
    # The default is wrong, fails or needs too much memory, so the winner need not be faster.
    action = f"Run {found.subject} as {winner!r}, since the default doesn't meet the limits."
    accuracy = rows_in_words(result.frame[:1], result)
    return replace(found, stance=Stance.CHANGE, action=action, accuracy=accuracy, setup="")


def tune_plot(result: Result) -> "Figure":
    from perflab.render.figures import BLUE, TONE_COLOURS, new_figure, tidy
    from perflab.render.text import printable

    if "application" in result.meta:
        return application_plot(result)
    tried, front, tolerance = result.tables["search"], result.tables["front"], result.meta["options"]["tolerance"]
    error = "metric" if "metric" in tried else "max_error"
    if front.empty:
        raise PerflabError("The plot is of speed against error, and no error was measured.")
    figure = new_figure(10, 0.32)
    axes = figure.subplots()

    def place(table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        return table[error].clip(lower=_LEAST_ERROR_SHOWN), table["ratio"]

    wrong = tried["outcome"] == "wrong"
    if len(front) > 1:
        axes.step(*place(front), where="pre", color=BLUE, linewidth=1.2, label="the front")
    axes.scatter(*place(tried[~wrong]), color=BLUE, s=26, label="tried")
    if wrong.any():
        axes.scatter(*place(tried[wrong]), color=TONE_COLOURS["bad"], marker="x", label="over the tolerance")
    winner = tried[tried["variant"] == result.frame["variant"].iloc[0]]
    name = printable(result.frame["variant"].iloc[0]).replace("$", r"\$")
    axes.scatter(*place(winner), color=TONE_COLOURS["good"], marker="*", s=260, label=f"winner: {name[:60]}", zorder=3)
    axes.axhline(1, color="0.5", linewidth=0.8)
    axes.axvline(max(tolerance, _LEAST_ERROR_SHOWN), color="0.5", linestyle="--", linewidth=0.8, label="tolerance")
    axes.set(xscale="log", xlabel=error.replace("_", " "), ylabel="rough time over the default's")
    axes.set_ylim(0, min(3, max(1.1, tried["ratio"].max() * 1.08)))
    figure.legend(loc="outside upper center", ncols=5, frameon=False, fontsize=9)
    tidy(axes)
    return figure
