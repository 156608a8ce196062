"""The view of a `run` result."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from perflab.commands.shared.mix_view import mean_column, ratio_title, size_blocks, size_plot
from perflab.commands.shared.race_view import changes_block, column, metric_column, race_columns, race_layout
from perflab.commands.shared.ratios import rows_in_words
from perflab.core import units
from perflab.core.result import Result
from perflab.render.view import Column, Layout
from perflab.timing.load import load_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_COLUMNS = 10
_DEVICE: dict[str, tuple[str, Callable[[float], str]]] = {
    "to_device_s": ("to device", units.seconds),
    "from_device_s": ("from device", units.seconds),
    "device_peak_bytes": ("device memory", units.size),
}


def run_view(result: Result) -> Layout:
    frame, setups = result.frame, result.meta["variants"].values()
    rows = list(frame.itertuples())
    main, more = race_columns(frame, rows, ratio_title(result))
    load = load_of(result.meta["options"])
    if load.rate or load.concurrency > 1 or load.goal == "throughput":
        main.insert(3, more.pop(3))
    else:
        main[3:3] = mean_column(result, frame)
    if load.rate:
        main.insert(4, column(rows, "mean wait", lambda row: units.seconds(row.wait_s, 2)))
    main += [
        *metric_column(result),
        column(rows, "max error", lambda row: "" if math.isnan(row.max_error) else f"{row.max_error:.2g}"),
        column(rows, "peak memory", lambda row: units.size(row.peak_rss_bytes)),
    ]
    threads = column(rows, "threads", lambda row: "" if math.isnan(row.threads) else f"{row.threads:.0f}")
    # A mix and a metric add columns, and the table must still fit a notebook.
    if len(main) < _MOST_COLUMNS or frame["threads"].nunique() > 1:
        main.insert(-1, threads)
    else:
        more.append(threads)
    pairs = list(zip((setup["engine"] for setup in setups), rows, strict=True))
    if any("python" in setup for setup in setups):
        main.insert(1, Column.of("engine", [f"{engine} {row.engine_version}" for engine, row in pairs], numeric=False))
    elif any(engine != pairs[0][0] and engine not in row.variant for engine, row in pairs):
        main.insert(1, Column.of("engine", [engine for engine, _ in pairs], numeric=False))
    more += [Column.of(title, list(map(show, frame[name]))) for name, (title, show) in _DEVICE.items() if name in frame]
    more += [
        column(rows, "load", lambda row: units.seconds(row.load_s, 2)),
        column(rows, "workers", lambda row: str(row.workers)),
    ]
    own = [*size_blocks(result), *changes_block(result.tables["changes"])]
    return race_layout(result, main, more, "", rows_in_words(frame, result), own)


def run_plot(result: Result) -> "Figure":
    from perflab.commands.shared.ratio_plot import race_plot

    return size_plot(result) if len(result.tables.get("sizes", ())) else race_plot(result)
