"""The views of `check`, and of a `diff` of races or of plain tables."""

from typing import TYPE_CHECKING

import pandas as pd

from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.render.frame_tables import frame_table
from perflab.render.output_check import is_unchecked, rows_in_words
from perflab.render.ratios import ratio_columns, row_in_words, row_names
from perflab.render.view import Block, Cell, Column, Layout, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROWS, _MOST_NAMED = 60, 3


def times_diff_view(result: Result) -> Layout:
    frame = result.frame
    said = _changes(frame) or [f"No time is shown to have changed by more than {_margin(result)}."]
    return Layout(["measured apart, not paired"], " ".join(said), [_times(frame)])


def times_diff_plot(result: Result) -> "Figure":
    from perflab.render.ratio_plot import ratio_figure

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


def check_view(result: Result) -> Layout:
    frame, passed = result.frame, result.meta["passed"]
    marks = [Cell("passed", "good") if each else Cell("failed", "bad") for each in frame["passed"][:_MOST_ROWS]]
    mark, word = Column("check", marks, numeric=False), "Passed" if passed else "Failed"
    if result.meta["of"] == "size":
        row = frame.iloc[0]
        change = f"{'grew' if row.change_bytes > 0 else 'shrank'} by {units.size(abs(row.change_bytes))}"
        change = change if row.change_bytes else "kept its size"
        lead = f"{word}. It {change}, {'within' if passed else 'over'} the {units.size(row.allowed_bytes)} allowed."
        titles = {"label": "file", "before_bytes": "before", "after_bytes": "after", "change_bytes": "change"}
        parts = {"label": "part", "base_file_bytes": "before", "file_bytes": "after", "change_bytes": "change"}
        moved = result.tables["changes"].query("change_bytes != 0")
        blocks: list[Block] = [Table([*frame_table(frame, titles, 1).columns, mark])]
        return Layout([], lead, blocks + [frame_table(moved, parts, 15, "What changed")] * bool(len(moved)))
    said = (
        [f"No regression of more than {_margin(result)} is shown.", rows_in_words(frame)] if passed else _causes(frame)
    )
    how = {True: "raced side by side", False: "from stored times, not paired"}
    context = [how[each] for each in frame.loc[frame["ratio"].notna(), "paired"].unique()]
    table = _times(frame)
    return Layout(context, " ".join([f"{word}.", *said]).strip(), [Table([*table.columns, mark], note=table.note)])


def _causes(frame: pd.DataFrame) -> list[str]:
    failing = frame[~frame["passed"]]
    unproven = any(map(is_unchecked, failing.to_dict("records")))
    said = _changes(
        failing[
            failing["verdict"].isin(["wrong", "failed"]) | failing.get("regressed", failing["verdict"] == "slower")
        ],
        every_failure=True,
    )
    return said + ["The outputs could not be compared with the baseline's."] * unproven or ["No row could be compared."]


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
