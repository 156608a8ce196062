"""What the views of all races share."""

import math
from collections.abc import Callable
from typing import Any

import pandas as pd

from perflab.accuracy.comparison import DIFFER, NOT_CHECKED
from perflab.commands.shared.output_check import rows_in_words
from perflab.commands.shared.ratios import caveat_of, ratio_columns, row_in_words
from perflab.core import units
from perflab.core.environment import engine_in_words
from perflab.core.result import Result
from perflab.render.view import Block, Cell, Column, Layout, Listing, Table

# A percentile is shown only where about one sample lies beyond it.
_TAILS = {"p90": 10, "p95": 20, "p99": 100}
_DEVICE: dict[str, tuple[str, Callable[[float], str]]] = {
    "to_device_s": ("to device", units.seconds),
    "from_device_s": ("from device", units.seconds),
    "device_peak_bytes": ("device memory", units.size),
}


def race_view(result: Result) -> Layout:
    frame, is_model = result.frame, result.kind == "run"
    rows = list(frame.itertuples())

    def column(title: str, show: Callable[[Any], str]) -> Column:
        return Column.of(title, [show(row) for row in rows])

    def tail(name: str) -> Column:
        return column(name, lambda row: _time(row, getattr(row, f"{name}_s")) if row.samples >= _TAILS[name] else "")

    names = Column.of("variant", list(frame["variant"]), numeric=False)
    slowest = frame["median_s"].max()
    medians = [Cell(_time(row, row.median_s), bar=row.median_s / slowest if row.median_s > 0 else 0) for row in rows]
    main = [names, Column("median", medians), tail("p95")]
    ratios = ratio_columns(frame)
    main += ratios if len(rows) > 1 else ratios[2:] * (ratios[2].cells[0].text != "baseline")
    more = [
        names,
        tail("p90"),
        tail("p99"),
        column("calls/s", lambda row: units.rate(row.throughput_per_s, _digits(row))),
        column("CPU time", lambda row: units.seconds(row.cpu_s, 2)),
        column("first call", lambda row: units.seconds(row.first_s, 2)),
        column("samples", lambda row: f"{row.samples:,}"),
    ]
    if is_model:
        main += [
            column("max error", lambda row: "" if math.isnan(row.max_error) else f"{row.max_error:.2g}"),
            column("threads", lambda row: "" if math.isnan(row.threads) else f"{row.threads:.0f}"),
            column("peak memory", lambda row: units.size(row.peak_rss_bytes)),
        ]
        engines = [variant["engine"] for variant in result.meta["variants"].values()]
        if any("python" in variant for variant in result.meta["variants"].values()):
            shown = [f"{engine} {row.engine_version}" for engine, row in zip(engines, rows, strict=True)]
            main.insert(1, Column.of("engine", shown, numeric=False))
        elif any(engine != engines[0] and engine not in row.variant for engine, row in zip(engines, rows, strict=True)):
            main.insert(1, Column.of("engine", engines, numeric=False))
        more += [
            Column.of(title, list(map(show, frame[name]))) for name, (title, show) in _DEVICE.items() if name in frame
        ]
        more += [
            column("load", lambda row: units.seconds(row.load_s, 2)),
            column("workers", lambda row: str(row.workers)),
        ]
    else:
        more.append(column("calls", lambda row: f"{row.calls:,}"))
    batched = (frame["calls"] > frame["samples"]).any()
    note = "Quick code is timed in batches, so its percentiles are those of batch means." if batched else ""
    blocks: list[Block] = [Table(_filled(main)), Table(_filled(more), "More figures", note)]
    if is_model:
        blocks += changes_block(result.tables["changes"])
    for failure in result.tables["failures"].itertuples():
        if failure.detail.strip():
            blocks.append(Listing(f"How {failure.variant!r} failed", failure.detail.strip()))
    sentences = [_sentence(row, rows, result) for row in rows if row.verdict != "unclear"]
    if unclear := [repr(row.variant) for row in rows if row.verdict == "unclear"]:
        sentences.append(f"The data can't tell {' or '.join(unclear)} from {rows[0].variant!r}.")
    if is_model:
        sentences.append(rows_in_words(frame))
    elif differing := [repr(row.variant) for row in rows if getattr(row, "outputs", "") == DIFFER]:
        sentences.insert(0, f"The values differ: {' and '.join(differing)} may not do the same job as the rest.")
    elif any(getattr(row, "outputs", "") == NOT_CHECKED and row.verdict in ("faster", "slower") for row in rows):
        sentences.append("Not all give a value that could be compared.")
    return Layout(race_context(result), " ".join(filter(None, sentences)), blocks)


def changes_block(changes: pd.DataFrame) -> list[Block]:
    columns = [Column.of(name, list(map(str, changes[name])), name in ("before", "after")) for name in changes]
    return [Table(columns, "Changes in the executed graph")] if len(changes) else []


def _filled(columns: list[Column]) -> list[Column]:
    return [column for column in columns if any(cell.text for cell in column.cells)]


def _digits(row: Any) -> int:
    return units.supported_digits(row.median_s, row.median_low_s, row.median_high_s)


def _time(row: Any, value: float) -> str:
    return units.seconds(value, _digits(row))


def _sentence(row: Any, rows: list[Any], result: Result) -> str:
    name, baseline = repr(row.variant), repr(rows[0].variant)
    if row.verdict in ("faster", "slower"):
        words, caveat = row_in_words(row._asdict()), caveat_of(row._asdict())
        but = f", but {caveat}" if caveat else ""
        return f"{name} {words} {'than' if words.startswith('takes') else 'as'} {baseline}{but}."
    if row.verdict == "baseline":
        return f"{name} takes {_time(row, row.median_s)}." if len(rows) == 1 and row.samples else ""
    return {
        "same": f"{name} is within {units.percent(result.meta['options']['margin'])} of {baseline}.",
        "wrong": f"{name} gives wrong outputs.",
        "failed": f"{name} failed.",
    }[row.verdict]


def engines_of(result: Result) -> list[str]:
    setups = result.meta["variants"].values()
    return list(dict.fromkeys(engine_in_words(setup, result.meta["versions"]) for setup in setups))


def race_context(result: Result) -> list[str]:
    context = []
    if "variants" in result.meta:
        context += engines_of(result)
        inputs = result.tables["inputs"].drop_duplicates(["input", "shape"])
        shown = [
            f"{', '.join(group['input'][:3])}{', …' * (len(group) > 3)} {shape}"
            for shape, group in inputs.groupby("shape", sort=False)
        ]
        context += ["; ".join(shown) + (" (generated)" if inputs["generated"].all() else "")] if shown else []
    if "wall_s" in result.meta:
        return [*context, f"took {units.seconds(result.meta['wall_s'], 2)}"]
    early = ", stopped early" if result.meta["ended"] == "clear" else ""
    return [*context, f"measured for {units.seconds(result.meta['measured_s'], 2)}{early}"]
