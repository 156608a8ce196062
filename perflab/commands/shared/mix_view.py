"""What the view of a race shows of its load, and of time against the input's size."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from perflab.commands.shared.ratios import ratio_columns
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.render.drawing import plot_of
from perflab.render.view import Block, Column, Image, Table
from perflab.timing.load import load_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DOTS = 1000


def load_context(result: Result) -> list[str]:
    load = load_of(result.meta.get("options", {}))
    noun = "prompt" if result.meta.get("options", {}).get("prompts") else "sample"
    context = [f"a mix of {units.counted(load.mix, noun)}"] * bool(load.mix)
    context += [f"{load.rate:g} requests a second"] if load.rate else []
    return context + [f"{load.concurrency} {'' if load.rate else 'requests '}at a time"] * (load.concurrency > 1)


def ratio_title(result: Result) -> str:
    load = load_of(result.meta.get("options", {}))
    return "p95 ratio" if load.goal == "p95" else "time ratio" if load.statistic else "ratio"


def ratio_basis(result: Result) -> str:
    """What follows a ratio in words."""
    load = load_of(result.meta.get("options", {}))
    if load.goal == "p95":
        return " at p95"
    return " over the mix" if load.mix else " under that load" if load.statistic else ""


def judged_time(result: Result, row: Mapping[Any, Any]) -> tuple[str, float]:
    """The name of the time that a row's ratio is of, and its value. Another one might seem to contradict the ratio."""
    load = load_of(result.meta.get("options", {}))
    if load.goal == "p95" and "p95_s" in row:
        return "p95", row["p95_s"]
    if not load.statistic or "throughput_per_s" not in row or "ttft_s" in row:
        return "median", row.get("median_s", row.get("after_s"))
    if load.rate:
        return "mean", row["wait_s"] + row["utilisation"] * load.concurrency / load.rate
    return "mean", load.concurrency / row["throughput_per_s"]


def mean_column(result: Result, frame: pd.DataFrame) -> list[Column]:
    """Where the ratios are of means."""
    times = [judged_time(result, row) for row in frame.to_dict("records")]
    return [Column.of("mean", [units.seconds(each, 2) for _, each in times])] * (times[0][0] == "mean")


def size_blocks(result: Result) -> list[Block]:
    if (sizes := result.tables.get("sizes")) is None or sizes.empty:
        return []
    spans = [" to ".join(dict.fromkeys((f"{row.smallest:,}", f"{row.largest:,}"))) for row in sizes.itertuples()]
    columns = [
        Column.of("variant", list(sizes["variant"]), numeric=False),
        Column.of(f"values in {result.meta['measured_input']}", spans),
        Column.of("median", [units.seconds(each, 2) for each in sizes["median_s"]]),
        *ratio_columns(sizes) * (sizes["variant"].nunique() > 1),
    ]
    return [Image("Time against the input's size", plot_of(result, size_plot)), Table(columns, "By the input's size")]


def size_plot(result: Result, part: str = "sizes") -> "Figure":
    from perflab.render.figures import COLOURS, MARKERS, new_figure, tidy
    from perflab.render.text import printable

    if part != "sizes":
        raise PerflabError(f"This result has no picture of {part!r}. Call plot(), or plot('sizes') for a mix.")
    if (mix := result.tables.get("mix")) is None or mix.empty:
        raise PerflabError("The plot is of time against the size of each sample, and no --samples were timed.")
    figure, (scale, unit) = new_figure(7, 0.32), units.time_unit(mix["median_s"].max())
    axes = figure.subplots()
    for place, name in enumerate(result.frame["variant"]):
        rows = mix[mix["variant"] == name].sort_values("size")
        dots, line = rows[:: 1 + len(rows) // _MOST_DOTS], rows.groupby("size")["median_s"].median()
        colour, label = COLOURS[place % len(COLOURS)], " " + printable(name)[:50]
        look: dict[str, Any] = {
            "color": colour,
            "marker": MARKERS[place % len(MARKERS)],
            "s": 18,
            "alpha": 0.7,
            "linewidths": 0,
        }
        axes.scatter(dots["size"], dots["median_s"] / scale, label=label, **look)
        axes.plot(line.index, line / scale, color=colour, linewidth=0.8, alpha=0.5)
    axes.set_xlabel(f"values in {printable(result.meta['measured_input'])}", parse_math=False)
    axes.set(ylabel=f"median time of a sample ({unit})", ylim=(0, None))
    for text in figure.legend(loc="outside right upper", frameon=False, fontsize=9).get_texts():
        text.set_parse_math(False)
    tidy(axes)
    axes.grid(axis="y", color="0.92")
    return figure
