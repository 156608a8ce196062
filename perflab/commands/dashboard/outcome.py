"""An experiment's result as the form shows it, and a race that is still going."""

import math
from collections.abc import Sequence
from dataclasses import replace

from perflab.commands.shared.generation_view import by_phase
from perflab.commands.shared.mix_view import judged_time
from perflab.commands.shared.ratios import ratio_texts, verdict_cell
from perflab.core import units
from perflab.core.result import Result
from perflab.render.view import Cell, Column, Table, View
from perflab.render.views import view_of
from perflab.timing.tables import Standing
from perflab.widgets.charts import Ratio, ratio_chart

_MOST_OPERATORS = 8
_LEGEND = "{} as a ratio to {!r}. Lines are 95% intervals, and the grey band is the margin."
_NOT_YET = "Still measuring, so there are no verdicts yet. "


def final_chart(result: Result) -> str:
    """Nothing, where there are no ratios."""
    race = result.tables.get("summary", result.frame)
    if "ratio" not in race or race["ratio"].iloc[1:].isna().all():
        return ""
    rows = []
    for row in by_phase(race).to_dict("records"):
        ends = row["ratio"], row["ratio_low"], row["ratio_high"]
        ratio, interval = ratio_texts(*ends, row["verdict"])
        word, seconds = judged_time(result, row)
        rows.append(Ratio(row["variant"], *ends, ratio, _detail(interval, seconds), verdict_cell(row)))
    legend = _LEGEND.format(f"The {word} time", race["variant"].iloc[0])
    return ratio_chart(rows, result.meta["options"]["margin"], legend)


def live_chart(standings: Sequence[Standing], margin: float) -> str:
    """It has no verdicts, since the error rate allows only for planned looks."""
    rows = []
    for each in standings:
        ends = each.ratio.value, each.ratio.low, each.ratio.high
        ratio, interval = ratio_texts(*ends, "")
        state = Cell(each.state, "bad" if each.state == "failed" else "plain")
        rows.append(Ratio(each.variant, *ends, ratio or "…", _detail(interval, each.median_s), state))
    return ratio_chart(rows, margin, _NOT_YET + _LEGEND.format("Time", rows[0].name)) if rows else ""


def _detail(interval: str, seconds: float) -> str:
    return f"({interval})" * bool(interval) + ("" if math.isnan(seconds) else f" · {units.seconds(seconds, 2)}")


def outcome_view(result: Result) -> View:
    """The result's own view, with the operators that differ between its variants side by side."""
    view = view_of(result)
    if "variant" not in result.frame or not (table := _operators(result)):
        return view
    return replace(view, blocks=[*view.blocks[:1], table, *view.blocks[1:]])


def _operators(result: Result) -> Table | None:
    """The counts that differ from the baseline's. Another engine's operators are of other kinds, so it has none."""
    frame, changes = result.frame, result.tables["changes"]
    base = frame["variant"].iloc[0]
    changes = changes[changes["against"] == base]
    # Each variant's largest changes come first, so that one with many leaves room for the others'.
    changes = changes.iloc[changes.groupby("variant").cumcount().argsort(kind="stable")]
    engines = {name: variant["engine"] for name, variant in result.meta["variants"].items()}
    alike = [row.verdict != "failed" and engines[row.variant] == engines[base] for row in frame.itertuples()]
    counts = {}
    for op, rows in changes.groupby("op", sort=False):
        before, after = rows["before"].iloc[0], dict(zip(rows["variant"], rows["after"], strict=True))
        texts = [
            f"{after[name]} ({after[name] - before:+})" if name in after else str(before) for name in frame["variant"]
        ]
        counts[f"{op} nodes"] = [text * shown for text, shown in zip(texts, alike, strict=True)]
    if not counts:
        return None
    shown, more = list(counts)[:_MOST_OPERATORS], len(counts) - _MOST_OPERATORS
    columns = [Column.of(str(name), [counts[op][at] for op in shown]) for at, name in enumerate(frame["variant"])]
    note = f"The changes in the executed graph, below, have {more} more." * (more > 0)
    return Table([Column.of("", shown, numeric=False), *columns], "Operators side by side", note)
