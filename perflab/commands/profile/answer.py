"""The top of a profile's display: the headline, the user's lines and functions, and the models."""

import re
import sys
from typing import Any

import pandas as pd

from perflab.core import units
from perflab.core.paths import clipped
from perflab.core.result import Result
from perflab.models.recorded import GONE, Models
from perflab.profiling.hot_spot import HotSpot, OwnCode, owner_name
from perflab.profiling.places import is_cell
from perflab.profiling.profile import Profile, is_own, label, lines_of, place
from perflab.profiling.summary import children_cpu_s
from perflab.render.frame_tables import frame_table, share_cell
from perflab.render.view import Cell, Column, Table
from perflab.reports.recommendation import Recommendation, Stance

_MOST_CELL_LINES, _MOST_FUNCTION_LINES, _MOST_FUNCTIONS, _MOST_MODELS = 9, 5, 4, 6
_LONGEST_QUOTE, _LONGEST_LINE = 60, 100
_LEAST_SHARE = 0.01
_NOTABLE_MODELS = 0.2
_WORK = re.compile(r"\s*(?!import\s|from\s)[\w%!(\[]")
_MOST, _WHOLE = 0.5, 1.005


def headline(result: Result, profile: Profile, own: OwnCode) -> str:
    """Nothing, if none of the user's own code was seen."""
    first, others = own.hot_spot, own.delegated
    if others:
        processes = set(profile.tables["processes"]["process"]) if "processes" in profile.tables else set()
        in_children = processes.issuperset(others.threads)
        who = units.counted(
            len(others.threads), *(("child process", "child processes") if in_children else ("other thread",))
        )
        said = [_sentence(others, f"your code's time in {who}")]
        said += [f"That work is for {_subject(first)}."] if first and first.share > _MOST else []
    elif first:
        said = [_sentence(first, "the time")]
        if cpu_s := children_cpu_s(profile):
            said.append(f"Child processes computed for {profile.amount(cpu_s)} meanwhile.")
    else:
        return ""
    top = next(result.tables.get("models", pd.DataFrame()).itertuples(), None)
    if top is not None and top.share >= _NOTABLE_MODELS:
        said.append(_model_sentence(top, "" if others or not first else first.call))
    return " ".join(said)


def _model_sentence(model: Any, call: str) -> str:
    subject = "That model" if call == model.model else f"The model `{model.model}`"
    amount = f"{units.percent(model.share)} of the time" if model.share <= 1 else units.seconds(model.total_s)
    return f"{subject} takes {amount}, in {units.counted(model.calls, 'call')} on {model.engine}."


def _sentence(spot: HotSpot, whole: str) -> str:
    # A statement that is nothing but the call has said it already.
    inside = f", mostly in `{spot.call}`" * bool(spot.call and not _subject(spot).startswith(f"`{spot.call}("))
    if spot.lines and spot.lines_share <= _MOST * spot.share:
        dearest = f"{'are' if spot.lines[1:] else 'is'} {_numbers(spot)}"
        text = f"{_subject(spot, False)} takes {units.percent(spot.share)} of {whole}, over several lines. "
        text += f"The dearest {dearest}, with {units.percent(spot.lines_share)}{inside}."
    else:
        text = f"{_subject(spot)} takes {units.percent(spot.lines_share or spot.share)} of {whole}{inside}."
    if spot.lines[1:]:
        text += " Those lines make no call, so only --mode lines can tell them apart."
    return text if spot.share > _MOST else f"No one function or line has most of the time. {text}"


def _subject(spot: HotSpot, with_line: bool = True) -> str:
    function, lines = spot.function, spot.lines if with_line else []
    source = lines[0].source.strip() if lines else function.source
    name = owner_name(function) or clipped(source, _LONGEST_QUOTE).replace("`", "'") or function.function
    return f"`{name}` ({function.file}, {_numbers(spot)})" if lines else f"`{name}` ({place(function)})"


def _numbers(spot: HotSpot) -> str:
    *others, last = (str(each.line) for each in spot.lines)
    return f"lines {', '.join(others)} and {last}" if others else f"line {last}"


def dearest_statement(profile: Profile) -> str:
    """Of the cell's top-level lines, or else its statements, the one with the most time that imports nothing."""
    table = profile.tables.get("lines", profile.functions)
    table = table[(table["function"] == "<module>") & table["file"].map(is_cell).astype(bool)]
    table = table[
        table["source"].map(lambda text: bool(_WORK.match(text))).astype(bool) & (table[f"total_{profile.unit}"] > 0)
    ]
    return str(next(iter(table.nlargest(1, f"total_{profile.unit}")["source"]), ""))


def source_tables(profile: Profile, own: OwnCode) -> tuple[list[Table], list[Table]]:
    """The cell's lines, with those of the hot function under them. Then the whole cell, if that cut it short."""
    lines = profile.tables.get("lines")
    if lines is None or lines["hits"].notna().any():
        return [], []
    # A comprehension's lines are also those of the code around it.
    by_line = lines.sort_values("total_s").drop_duplicates(["file", "line"], keep="last").sort_values(["file", "line"])
    roots = own.stacks.loc[own.stacks["depth"] == 0, ["file", "source", "total"]].sort_values("total", ascending=False)
    cell = next((file for file in roots.loc[roots["source"] != "", "file"] if is_cell(file)), None)
    whole = by_line[by_line["file"] == cell]
    parts = [whole.nlargest(_MOST_CELL_LINES, "total_s").sort_values("line")]
    for spot in filter(None, [own.hot_spot, own.delegated]):
        function = spot.function
        mine = lines_of(function, lines)
        mine = mine[mine["total_s"] >= _LEAST_SHARE * mine["total_s"].max()]
        numbers = mine.nlargest(_MOST_FUNCTION_LINES, "total_s")["line"] if function.file != cell else []
        parts.append(by_line[(by_line["file"] == function.file) & by_line["line"].isin(numbers)])
    shown = pd.concat(parts).drop_duplicates(["file", "line"])
    left_out = len(whole) - len(parts[0])
    more = [_source_table(profile, whole, f"All {len(whole):,} lines of the cell")] if left_out else []
    return [_source_table(profile, shown, "")] * bool(len(shown)), more


def _source_table(profile: Profile, lines: pd.DataFrame, title: str) -> Table:
    rows: list[Any] = list(lines.itertuples())
    shares = [row.total_s / (profile.elapsed or 1) for row in rows]
    texts = [
        Cell(clipped(row.source.expandtabs(), _LONGEST_LINE), heat=min(1.0, share))
        for row, share in zip(rows, shares, strict=True)
    ]
    columns = [
        Column.of("where", [place(row) for row in rows], numeric=False),
        Column.of("time", [profile.amount(row.total_s) if row.total_s else "" for row in rows]),
        Column.of("share", [share_cell(share).text if share else "" for share in shares]),
        Column("source", texts, numeric=False, code=True),
    ]
    note = "Shares are of the elapsed time, so parallel work can pass 100%." * (max(shares, default=0) > _WHOLE)
    return Table(columns, title, note)


def own_functions(profile: Profile) -> list[Table]:
    table = profile.functions
    table = table[is_own(table) & (table["total"] >= _LEAST_SHARE * profile.elapsed)]
    # With no lines to show, the cell's statements stand among the functions.
    statements = (table["source"] != "") & ("lines" not in profile.tables)
    table = table[~table["function"].str.startswith("<") | statements]
    rows: list[Any] = list(
        table.nlargest(_MOST_FUNCTIONS + _MOST_FUNCTIONS * bool(statements.any()), "total").itertuples()
    )
    columns = [
        Column.of("your function", [label(row) for row in rows], numeric=False, code=True),
        Column.of("where", [place(row) for row in rows], numeric=False),
        Column.of("total time", [profile.amount(row.total) for row in rows]),
        Column("share", [share_cell(row.total / profile.elapsed) for row in rows]),
        *([Column.of("calls", [f"{row.calls:,}" for row in rows])] if profile.counted else []),
    ]
    left = len(table) - len(rows)
    return [Table(columns, note=f"{left:,} more {'is' if left == 1 else 'are'} in `frame`." * bool(left))] * bool(rows)


def models_table(result: Result) -> list[Table]:
    if not len(models := Models(result)):
        return []
    parts = {key: units.seconds(value, 2) for key, value in result.meta["models"].items()}
    note = (
        f"Outside the models: {parts['before_s']} before the first call, {parts['between_s']} between calls, and "
        f"{parts['after_s']} after the last. "
    )
    word = "" if models.are_gone else models[0].word(vars(sys.modules["__main__"]))
    note += f"For the time by operator, in this kernel: `%perflab ops {word}`" if word else GONE
    titles = {name: name for name in ("model", "engine", "settings", "calls")} | {"total_s": "time", "share": "share"}
    return [frame_table(result.tables["models"], titles | {"shapes": "shapes"}, _MOST_MODELS, note=note)]


def profile_recommendation(result: Result) -> Recommendation | None:
    top = next(iter(result.tables.get("models", pd.DataFrame()).to_dict("records")), None)
    if top is None or not _NOTABLE_MODELS <= top["share"] <= 1:
        return None
    action = f"Work on the model {top['model']} first: it takes {units.percent(top['share'])} of the time."
    gain = "None was measured yet. `tune` and `quantize` look for a faster set-up, and check its answers."
    return Recommendation(Stance.LOOK, top["model"], action, gain, "")
