"""The view of a `check` result."""

from dataclasses import replace

import pandas as pd

from perflab.commands.diff.times import DRIFT
from perflab.commands.diff.view import MOST_ROWS, changes_in_words, margin_in_words, times_table
from perflab.commands.shared.mix_view import load_context
from perflab.commands.shared.ratios import BROKEN, is_unchecked, row_names, rows_in_words
from perflab.commands.shared.recommending import bars_of
from perflab.core import units
from perflab.core.result import Result
from perflab.render.frame_tables import frame_table
from perflab.render.view import Block, Cell, Column, Layout, Table
from perflab.reports.recommendation import Recommendation, Stance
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
        [f"No regression of more than {_threshold(result)} is shown.", _accuracy(result)]
        if passed
        else _causes(frame, result.meta["options"].get("check", True))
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


def _threshold(result: Result) -> str:
    """Stored times can show only a change that is larger than a machine's drift."""
    is_stored = not result.frame.loc[result.frame["ratio"].notna(), "paired"].all()
    return units.percent(max(result.meta["options"]["threshold"], DRIFT)) if is_stored else margin_in_words(result)


def _accuracy(result: Result) -> str:
    frame = result.frame
    rows = zip(row_names(frame), frame.to_dict("records"), strict=True)
    broken = [
        f"{name!r} {BROKEN[row['verdict']]}, as in the baseline."
        for name, row in rows
        if row["verdict"] in BROKEN and row["passed"]
    ]
    return " ".join(filter(None, [*broken[:3], rows_in_words(frame, result)]))


def _causes(frame: pd.DataFrame, checks_outputs: bool) -> list[str]:
    failing = frame[~frame["passed"]]
    unproven = checks_outputs and any(map(is_unchecked, failing.to_dict("records")))
    said = changes_in_words(
        failing[
            failing["verdict"].isin(["wrong", "failed"]) | failing.get("regressed", failing["verdict"] == "slower")
        ],
        every_failure=True,
    )
    if not said and "p95_ratio" in frame and failing["regressed"].any():
        said = ["Its p95 has grown."]
    return said + ["The outputs could not be compared with the baseline's."] * unproven or ["No row could be compared."]


def check_recommendation(result: Result) -> Recommendation:
    frame, meta = result.frame, result.meta
    subject, _, baseline = result.name.rpartition(" against ")
    subject, baseline = subject or result.name, meta["baseline"]["name"]
    stance, word = (Stance.KEEP, "passed") if meta["passed"] else (Stance.STOP, "failed")
    said = check_view(result).lead.partition(". ")[2]
    action = (
        f"{subject} {word} its check against the baseline{f' {baseline!r}' * (baseline != subject)}."
        + " Don't ship it." * (stance == Stance.STOP)
    )
    found = Recommendation(stance, result.name, action, said, "", is_main=not meta["passed"], setup=result.name)
    if meta["of"] == "size":
        return found
    accuracy = _accuracy(result)
    wrong = frame.loc[(frame["verdict"] == "wrong") & ~frame["passed"], "reason"].dropna() if "reason" in frame else []
    return replace(
        found,
        gain=said.removesuffix(accuracy).strip(),
        accuracy=next((f"Outputs differ: {reason}." for reason in wrong), accuracy),
        bars=bars_of(result, frame.to_dict("records"), row_names(frame)),
        axis="speed over the baseline",
    )
