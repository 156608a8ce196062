"""The views of `check`, and of a `diff` of races or of plain tables."""

from typing import TYPE_CHECKING

import pandas as pd

from perflab.commands.shared.ratios import ratio_columns, row_in_words, row_names
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.render.frame_tables import frame_table
from perflab.render.view import Column, Layout, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_MOST_ROWS, _MOST_NAMED = 60, 3


def times_diff_view(result: Result) -> Layout:
    frame = result.frame
    said = _changes(frame) or [f"No time is shown to have changed by more than {_margin(result)}."]
    return Layout(["measured apart, not paired"], " ".join(said), [_times(frame)])


def times_diff_plot(result: Result) -> "Figure":
    from perflab.commands.shared.ratio_plot import ratio_figure

    if "ratio" not in result.frame:
        raise PerflabError("A check of sizes has no plot. `diff` has one.")
    options = result.meta["options"]
    margin = min(0.5, options.get("margin", options.get("threshold")))
    return ratio_figure(result.frame, row_names(result.frame), margin, "time after over time before")


def tables_diff_view(result: Result) -> Layout:
    frame = result.frame
    changed = frame[frame["status"] != "equal"]
    counts = ", ".join(f"{count:,} {status}" for status, count in changed["status"].value_counts().items())
    lead = f"Of {units.counted(len(frame), 'row')}: {counts}." if counts else "The two have the same rows and figures."
    titles = {name: str(name).removesuffix("_s").removesuffix("_bytes").replace("_", " ") for name in frame}
    return Layout(["measured apart, not paired"], lead, [frame_table(changed, titles, _MOST_ROWS)] * bool(counts))


def _margin(result: Result) -> str:
    options = result.meta["options"]
    return units.percent(options.get("margin", options.get("threshold")))


def _times(frame: pd.DataFrame) -> Table:
    shown = frame[:_MOST_ROWS]
    columns = [
        Column.of("variant", row_names(frame)[:_MOST_ROWS], numeric=False),
        *(Column.of(when, [units.seconds(each, 2) for each in shown[f"{when}_s"]]) for when in ("before", "after")),
        *ratio_columns(shown),
        *frame_table(
            shown, {"peak_rss_before_bytes": "memory before", "peak_rss_after_bytes": "memory after"}, _MOST_ROWS
        ).columns,
    ]
    return Table(columns, note=f"{len(frame) - _MOST_ROWS:,} more rows are in the frame." * (len(frame) > _MOST_ROWS))


def _changes(frame: pd.DataFrame, every_failure: bool = False) -> list[str]:
    words = {"wrong": "gives wrong outputs", "failed": "fails to run"}
    said = [
        f"{name!r} now {words.get(row['verdict']) or row_in_words(row)}.".replace(" now is ", " is now ")
        for name, (_, row) in zip(row_names(frame), frame.iterrows(), strict=True)
        if row["verdict"] in (*words, "faster", "slower")
        and (row["verdict"] != "failed" or row["before_s"] > 0 or every_failure)
    ]
    return said[:_MOST_NAMED] + [f"{len(said) - _MOST_NAMED:,} more changed."] * (len(said) > _MOST_NAMED)
