"""The view of a `sweep` result."""

import math
from collections.abc import Callable

import pandas as pd

from perflab.accuracy.comparison import MATCH
from perflab.commands.shared.generation_view import generation_columns
from perflab.commands.shared.race_view import engines_of, metric_column
from perflab.commands.shared.ratios import (
    PLACES,
    gain_texts,
    is_generated,
    is_unsure,
    ratio_columns,
    row_names,
    rows_in_words,
)
from perflab.commands.shared.recommending import bars_of
from perflab.core import units
from perflab.core.result import Result, cut_short
from perflab.render.drawing import plot_of
from perflab.render.frame_tables import frame_table
from perflab.render.view import Block, Column, Image, Layout, Table
from perflab.reports.recommendation import Recommendation, Stance

_MOST_ROWS = 60


def sweep_view(result: Result) -> Layout:
    frame, axes = result.frame, result.meta["axes"]
    shown = frame[:_MOST_ROWS]
    places = {
        name: name.replace("_", " ") for name in (*(axes or ["variant"]), *["host"] * (frame["host"].nunique() > 1))
    }
    columns = frame_table(shown, places, _MOST_ROWS).columns
    columns += generation_columns(shown) if "ttft_s" in frame else _figures(result, shown)
    columns.append(Column.of("peak memory", list(map(units.size, shown["peak_rss_bytes"]))))
    more = f"{len(frame) - _MOST_ROWS:,} more rows are in the frame." if len(frame) > _MOST_ROWS else ""
    blocks: list[Block] = [Table([each for each in columns if any(cell.text for cell in each.cells)], note=more)]
    if set(PLACES[1:]) & set(axes) and frame["median_s"].notna().any():
        blocks.append(
            Image(
                "Latency against throughput" if {"concurrency", "rate"} & set(axes) else "Scaling",
                plot_of(result),
            )
        )
    context = engines_of(result) if result.meta.get("versions") else []
    lead = f"{_lead(frame)} {rows_in_words(frame, result)}".strip()
    return Layout([*context, units.counted(len(result.tables["hosts"]), "host")], lead, blocks)


def _figures(result: Result, shown: pd.DataFrame) -> list[Column]:
    columns = [Column.of("median", [units.seconds(each, 2) for each in shown["median_s"]])]
    if {"concurrency", "rate"} & set(shown):
        columns.append(Column.of("p95", [units.seconds(each, 2) for each in shown["p95_s"]]))
    ratios = ratio_columns(shown, "p95 ratio" if "rate" in shown else "ratio")
    has_verdicts = any(cell.text != "baseline" for cell in ratios[2].cells)
    return [
        *columns,
        *(ratios if "variant" in result.meta["axes"] else ratios[2:] * has_verdicts),
        Column.of("items/s", [units.rate(each, 2) for each in shown["items_per_s"]]),
        *metric_column(result, shown),
        Column.of("max error", ["" if math.isnan(each) else f"{each:.2g}" for each in shown["max_error"]]),
    ]


def _lead(frame: pd.DataFrame) -> str:
    base = frame["variant"].iloc[0]
    points = (frame["variant"] == base).sum()
    said = []
    for name, rows in frame[frame["variant"] != base].groupby("variant", sort=False):
        counts = rows["verdict"].value_counts()
        where = ", ".join(f"{verdict} at {count}" for verdict, count in counts.items())
        said.append(f"{name!r} is {where if len(counts) > 1 else counts.index[0] + ' at each' * (len(rows) > 1)}")
    verdicts = frame.loc[frame["variant"] == base, "verdict"]
    broken = "".join(
        f" {base!r} {words} at {units.counted(count, 'point')}."
        for verdict, words in (("wrong", "gives wrong outputs"), ("failed", "failed"))
        if (count := (verdicts == verdict).sum())
    )
    if said:
        phase = ", in decoding" * ("ttft_s" in frame)
        return f"Against {base!r} at {units.counted(points, 'point')}{phase}, {'; '.join(said)}.{broken}"
    times = frame["median_s"].dropna()
    if times.empty:
        return f"None of the {units.counted(points, 'point')} could be measured."
    lead = f"Over {units.counted(len(times), 'point')}"
    if "ttft_s" not in frame:
        return f"{lead}, a call takes {_span(times, units.seconds)}.{broken}"
    first, rates = _span(frame["ttft_s"], units.seconds), _span(frame["tokens_per_s"], units.rate)
    return f"{lead}, the first token takes {first}, and then it makes {rates} tokens a second.{broken}"


def _span(values: pd.Series, show: Callable[[float, int], str]) -> str:
    return " to ".join(dict.fromkeys(show(each, 2) for each in (values.min(), values.max())))


def sweep_recommendation(result: Result) -> Recommendation | None:
    """Only a variant that is faster and right at every point is recommended."""
    frame = result.frame
    base = frame["variant"].iloc[0]
    rivals = [rows for name, rows in frame.groupby("variant", sort=False) if name != base]
    if not rivals:
        return None
    proven = [rows for rows in rivals if ((rows["verdict"] == "faster") & (rows["outputs"] == MATCH)).all()]
    real = not is_generated(result)
    if not proven or cut_short(result):
        action = f"For {result.name}, no variant is proven faster than {base!r} at every point."
        stance = Stance.AGAIN if cut_short(result) else Stance.KEEP
        return Recommendation(
            stance, result.name, action, _lead(frame), rows_in_words(frame, result), on_real_data=real
        )
    best = min(proven, key=lambda rows: rows["ratio"].max())
    rows = best.to_dict("records")
    gains = dict.fromkeys(gain_texts(pick(rows, key=lambda row: row["ratio"]))[0] for pick in (max, min))
    return Recommendation(
        Stance.CHANGE,
        result.name,
        f"Run {result.name} as {rows[0]['variant']!r}.",
        f"{' to '.join(gains)} times as fast as {base!r}{' in decoding' * ('ttft_s' in frame)}, "
        f"over {units.counted(len(rows), 'point')}.",
        rows_in_words(best, result),
        bars_of(result, rows, row_names(best)),
        f"speed over {base!r}",
        1 / best["ratio"].max(),
        real,
        is_unsure=is_unsure(best, result),
    )
