"""What the views of all races share."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd

from perflab.accuracy.comparison import DIFFER
from perflab.commands.shared.generation_view import by_phase
from perflab.commands.shared.mix_view import load_context, ratio_basis
from perflab.commands.shared.ratios import caveat_of, is_unchecked, ratio_columns, row_in_words
from perflab.core import units
from perflab.core.environment import engine_in_words
from perflab.core.result import Result
from perflab.render.view import Block, Cell, Column, Layout, Listing, Table
from perflab.store.entries import OTHER_VALUE, Headline, finite
from perflab.timing.load import load_of

# A percentile is shown only where about one sample lies beyond it.
_TAILS = {"p90": 10, "p95": 20, "p99": 100}


def race_columns(frame: pd.DataFrame, rows: Sequence[Any], title: str = "ratio") -> tuple[list[Column], list[Column]]:
    """Those of the main table, and those of the one with more figures."""

    def tail(name: str) -> Column:
        return column(
            rows, name, lambda row: _time(row, getattr(row, f"{name}_s")) if row.samples >= _TAILS[name] else ""
        )

    names = Column.of("variant", list(frame["variant"]), numeric=False)
    slowest = frame["median_s"].max()
    medians = [Cell(_time(row, row.median_s), bar=row.median_s / slowest if row.median_s > 0 else 0) for row in rows]
    ratios = ratio_columns(frame, title)
    ratios = ratios if len(rows) > 1 else ratios[2:] * (ratios[2].cells[0].text != "baseline")
    return [names, Column("median", medians), tail("p95"), *ratios], [
        names,
        tail("p90"),
        tail("p99"),
        column(rows, "calls/s", lambda row: units.rate(row.throughput_per_s, _digits(row))),
        column(rows, "CPU time", lambda row: units.seconds(row.cpu_s, 2)),
        column(rows, "first call", lambda row: units.seconds(row.first_s, 2)),
        column(rows, "samples", lambda row: f"{row.samples:,}"),
    ]


def column(rows: Sequence[Any], title: str, show: Callable[[Any], str]) -> Column:
    """`rows` are a frame's tuples, which take pandas longer to make than all else in a view."""
    return Column.of(title, [show(row) for row in rows])


def metric_column(result: Result, frame: pd.DataFrame | None = None) -> list[Column]:
    """For the result's main table, or for this other one."""
    frame, name = result.frame if frame is None else frame, result.meta.get("options", {}).get("metric")
    if "metric" not in frame or frame["metric"].isna().all():
        return []
    title = "mean error" if not name else name if isinstance(name, str) and name.isidentifier() else "metric"
    return [Column.of(title, ["" if pd.isna(each) else f"{each:.2g}" for each in frame["metric"]])]


def race_layout(
    result: Result, main: list[Column], more: list[Column], before: str, after: str, own: Sequence[Block] = ()
) -> Layout:
    """The sentences on the ratios stand between `before` and `after`."""
    frame, rows = result.frame, list(result.frame.itertuples())
    batched = (frame["calls"] > frame["samples"]).any()
    note = "Quick code is timed in batches, so its percentiles are those of batch means." if batched else ""
    blocks: list[Block] = [Table(_filled(main)), Table(_filled(more), "More figures", note), *own]
    blocks += failure_blocks(result)
    sentences = [_sentence(row, rows, result) for row in rows if row.verdict != "unclear"]
    if unclear := [repr(row.variant) for row in rows if row.verdict == "unclear"]:
        sentences.append(f"The data can't tell {' or '.join(unclear)} from {rows[0].variant!r}.")
    return Layout(race_context(result), " ".join(filter(None, [before, *sentences, after])), blocks)


def failure_blocks(result: Result) -> list[Block]:
    failures = result.tables["failures"].itertuples()
    return [Listing(f"How {each.variant!r} failed", each.detail.strip()) for each in failures if each.detail.strip()]


def race_headlines(result: Result) -> Iterator[Headline]:
    """A sweep has each variant at many points."""
    frame = by_phase(result.frame)
    names = [each for each in result.meta.get("axes", ()) if each in frame] or ["variant"]
    for values in frame.to_numpy(object).tolist() if {"variant", "median_s"} <= set(frame) else ():
        row = dict(zip(frame, values, strict=True))
        low, high = (finite(row.get(f"median_{end}_s")) for end in ("low", "high"))
        label = ", ".join(str(row[name]) for name in names)
        yield Headline(label, "s", finite(row["median_s"]) or 0.0, low, high, _headline_verdict(row))


def _headline_verdict(row: dict[Any, Any]) -> str:
    verdict = str(row.get("verdict", ""))
    if row.get("outputs") == DIFFER and verdict not in ("wrong", "failed"):
        return OTHER_VALUE
    if verdict == "faster" and (is_unchecked(row) or caveat_of(row)):
        return "faster but unchecked" if is_unchecked(row) else "faster with a caveat"
    return verdict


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
    if row.verdict == "faster" and getattr(row, "outputs", "") == DIFFER:
        return f"{name} takes less time, but gives another value, so that is no speed-up."
    if row.verdict in ("faster", "slower"):
        words, caveat = row_in_words(row._asdict()), caveat_of(row._asdict())
        but = f", but {caveat}" if caveat else ""
        return f"{name} {words} {'than' if words.startswith('takes') else 'as'} {baseline}{ratio_basis(result)}{but}."
    if row.verdict == "baseline":
        load = load_of(result.meta["options"])
        tail = f" at the median and {_time(row, row.p95_s)} at p95" * (load.varies or load.goal == "p95")
        rate = f", and serves {units.rate(row.throughput_per_s, 2)} requests a second" * (load.goal == "throughput")
        return f"{name} takes {_time(row, row.median_s)}{tail}{rate}." if len(rows) == 1 and row.samples else ""
    if row.verdict == "same" and row.variant in result.meta.get("same_graph", ()):
        return f"{name} does the same work as {baseline}."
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
        context += load_context(result)
    return [*context, measured_for(result)]


def measured_for(result: Result) -> str:
    if "wall_s" in result.meta:
        return f"took {units.seconds(result.meta['wall_s'], 2)}"
    early = ", stopped early" if result.meta["ended"] == "clear" else ""
    return f"measured for {units.seconds(result.meta['measured_s'], 2)}{early}"
