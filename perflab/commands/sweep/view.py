"""The view of a `sweep` result."""

import math
from collections.abc import Callable

import pandas as pd

from perflab.commands.shared.generation_view import generation_columns
from perflab.commands.shared.mix_view import other_findings, reservations
from perflab.commands.shared.race_view import engines_of, metric_column
from perflab.commands.shared.ratios import PLACES, ratio_columns, rows_in_words
from perflab.core import units
from perflab.core.result import Result
from perflab.render.drawing import plot_of
from perflab.render.frame_tables import frame_table
from perflab.render.view import Block, Column, Image, Layout, Table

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
    lead = " ".join(filter(None, [_lead(frame), reservations(result), rows_in_words(frame)]))
    return Layout([*context, units.counted(len(result.tables["hosts"]), "host")], lead, blocks, other_findings(result))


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
    if said:
        phase = ", in decoding" * ("ttft_s" in frame)
        return f"Against {base!r} at {units.counted(points, 'point')}{phase}, {'; '.join(said)}."
    times = frame["median_s"].dropna()
    if times.empty:
        return f"None of the {units.counted(points, 'point')} could be measured."
    lead = f"Over {units.counted(len(times), 'point')}"
    if "ttft_s" not in frame:
        return f"{lead}, a call takes {_span(times, units.seconds)}."
    first, rates = _span(frame["ttft_s"], units.seconds), _span(frame["tokens_per_s"], units.rate)
    return f"{lead}, the first token takes {first}, and then it makes {rates} tokens a second."


def _span(values: pd.Series, show: Callable[[float, int], str]) -> str:
    return " to ".join(dict.fromkeys(show(each, 2) for each in (values.min(), values.max())))
