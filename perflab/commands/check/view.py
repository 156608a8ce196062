"""The view of a `check` result."""

import pandas as pd

from perflab.commands.diff.view import MOST_ROWS, changes_in_words, margin_in_words, times_table
from perflab.commands.shared.mix_view import load_context
from perflab.commands.shared.ratios import is_unchecked, rows_in_words
from perflab.core import units
from perflab.core.result import Result
from perflab.render.frame_tables import frame_table
from perflab.render.view import Block, Cell, Column, Layout, Table
from perflab.timing.load import load_of


def check_view(result: Result) -> Layout:
    frame, passed = result.frame, result.meta["passed"]
    marks = [Cell("passed", "good") if each else Cell("failed", "bad") for each in frame["passed"][:MOST_ROWS]]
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
        [f"No regression of more than {margin_in_words(result)} is shown.", rows_in_words(frame)]
        if passed
        else _causes(frame)
    )
    how = {True: "raced side by side", False: "from stored times, not paired"}
    context = [how[each] for each in frame.loc[frame["ratio"].notna(), "paired"].unique()]
    load = load_of(result.meta["options"])
    context += [
        *load_context(result),
        *["times are p95s" if load.goal == "p95" else "times are means"] * bool(load.statistic),
    ]
    table = times_table(frame)
    return Layout(context, " ".join([f"{word}.", *said]).strip(), [Table([*table.columns, mark], note=table.note)])


def _causes(frame: pd.DataFrame) -> list[str]:
    failing = frame[~frame["passed"]]
    unproven = any(map(is_unchecked, failing.to_dict("records")))
    said = changes_in_words(
        failing[
            failing["verdict"].isin(["wrong", "failed"]) | failing.get("regressed", failing["verdict"] == "slower")
        ],
        every_failure=True,
    )
    if not said and "p95_ratio" in frame and failing["regressed"].any():
        said = ["Its p95 has grown."]
    return said + ["The outputs could not be compared with the baseline's."] * unproven or ["No row could be compared."]
