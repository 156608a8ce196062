"""The view and the plot of a `diff`: those that its kind gives, and those for races and for plain tables."""

from typing import TYPE_CHECKING

import pandas as pd

from perflab.commands.diff.likeness import UNLIKE
from perflab.commands.diff.side_by_side import side_by_side_plot, side_by_side_table
from perflab.commands.shared.ratios import BROKEN, ratio_columns, row_in_words, row_names
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.kinds import kind_named
from perflab.core.result import Result
from perflab.render.frame_tables import frame_table
from perflab.render.view import Column, Layout, Table
from perflab.render.views import plain_layout

if TYPE_CHECKING:
    from matplotlib.figure import Figure


MOST_ROWS, _MOST_NAMED = 60, 3


def diff_view(result: Result) -> Layout:
    kind, otherwise = kind_named(result.meta["of"]), tables_diff_view if "changes" in result.tables else plain_layout
    layout: Layout = (kind.load(kind.diff.view) or otherwise)(result)
    if not (doubts := _why_no_gain(result)):
        return layout
    if "changes" in result.tables:
        return layout._replace(doubts=doubts)
    frame = result.frame
    doubts += ["To compare them, race both at once with `run --vs` or `compare`."] * bool(result.meta.get("unlike"))
    faults, table = (
        (changes_in_words(frame), times_table(frame)) if "ratio" in frame else ([], side_by_side_table(frame))
    )
    # Nothing of the kind's own lead or pictures is kept, since they are all about the change.
    return Layout(layout.context, " ".join(faults), [table], doubts=[*doubts, *layout.doubts])


def _why_no_gain(result: Result) -> list[str]:
    said = []
    if partial := result.meta.get("partial"):
        said.append(f"{partial}, so these are not two whole runs, and no gain or loss is given.")
    if unlike := result.meta.get("unlike"):
        said.append(f"No gain or loss is given, since these differ in {' and '.join(unlike)}.")
    return said


def diff_plot(result: Result) -> "Figure":
    if not (kind := kind_named(result.meta["of"])).diff.plot:
        raise PerflabError("There is no plot for a 'diff' result.")
    if _why_no_gain(result):
        frame = result.frame
        return side_by_side_plot(result, row_names(frame) if "ratio" in frame else list(map(str, frame.iloc[:, 0])))
    figure: Figure = kind.load(kind.diff.plot)(result)
    return figure


def times_diff_view(result: Result) -> Layout:
    frame = result.frame
    said = changes_in_words(frame) or [f"No time is shown to have changed by more than {margin_in_words(result)}."]
    apart = int((frame["verdict"] == UNLIKE).sum()) if not _why_no_gain(result) else 0
    doubts = [f"No gain or loss is given for {units.counted(apart, 'row')} from other hardware than before."] * bool(
        apart
    )
    doubts += ["The outputs of the two were not compared."] * bool((frame["verdict"] == "faster").any())
    return Layout(["measured apart, not paired"], " ".join(said), [times_table(frame)], doubts=doubts)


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
    if _why_no_gain(result):
        titles = {name: title for name, title in titles.items() if not name.endswith("change_s")}
    return Layout(["measured apart, not paired"], lead, [frame_table(changed, titles, MOST_ROWS)] * bool(counts))


def margin_in_words(result: Result) -> str:
    options = result.meta["options"]
    return units.percent(options.get("margin", options.get("threshold")))


def times_table(frame: pd.DataFrame) -> Table:
    shown = frame[:MOST_ROWS]
    columns = [
        Column.of("variant", row_names(frame)[:MOST_ROWS], numeric=False),
        *(Column.of(when, [units.seconds(each, 2) for each in shown[f"{when}_s"]]) for when in ("before", "after")),
        *ratio_columns(shown),
        *frame_table(
            shown, {"peak_rss_before_bytes": "memory before", "peak_rss_after_bytes": "memory after"}, MOST_ROWS
        ).columns,
    ]
    return Table(columns, note=f"{len(frame) - MOST_ROWS:,} more rows are in the frame." * (len(frame) > MOST_ROWS))


def changes_in_words(frame: pd.DataFrame, every_failure: bool = False) -> list[str]:
    said = [
        f"{name!r} now {BROKEN.get(row['verdict']) or row_in_words(row)}.".replace(" now is ", " is now ")
        for name, (_, row) in zip(row_names(frame), frame.iterrows(), strict=True)
        if row["verdict"] in (*BROKEN, "faster", "slower")
        and (row["verdict"] != "failed" or row["before_s"] > 0 or every_failure)
    ]
    return said[:_MOST_NAMED] + [f"{len(said) - _MOST_NAMED:,} more changed."] * (len(said) > _MOST_NAMED)
