"""The views of a profile and of the difference of two: hot spots, hot lines and a flame graph."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from perflab.commands.profile.answer import headline, models_table, own_functions, source_tables
from perflab.commands.profile.flames import USUAL_BYTES, flame_graph
from perflab.core import units
from perflab.core.paths import clipped
from perflab.core.result import Result
from perflab.profiling.hot_spot import OwnCode
from perflab.profiling.profile import Profile, label, named, place
from perflab.profiling.summary import STANDING, children_cpu_s
from perflab.render.frame_tables import frame_table, share_cell
from perflab.render.view import Block, Cell, Column, Interactive, Layout, Listing, Table, Tone

HOT_SPOTS = 12
_MOST_ROWS = 12
_MOST_SOURCES, _MOST_LINES = 4, 30
_TONES: dict[str, Tone] = dict.fromkeys(("faster", "smaller", "gone"), "good")
_TONES |= dict.fromkeys(("slower", "larger", "new"), "bad")
_TONES["unclear"] = "doubt"
_SLOWED = {
    "calls": ["Counting calls makes small functions look dearer than they are."],
    "lines": ["Timing lines makes cheap ones look dearer than they are."],
}
_LONGEST_LINE = 110
_LEAST_SHARE = 0.01


def profile_view(result: Result) -> Layout:
    profile, mode = Profile.of(result), result.meta["options"]["mode"]
    is_timed_by_line = "lines" in profile.tables and (mode != "sample")
    sources = heated_sources(profile, _MOST_SOURCES, _MOST_LINES) if is_timed_by_line else []
    standing = [each for each in result.findings if _is_standing(each, result)]
    findings = [each for each in result.findings if each not in standing]
    about = Listing("About these figures", "\n".join(standing))
    if not profile.whole:
        return Layout(context_of(result), "", [*sources, *models_table(result), about], findings)
    top, own = next(profile.functions.itertuples()), OwnCode(profile)
    blocks: list[Block]
    flame = profile_flame(profile, folded=mode != "native")
    if profile.unit == "s" and (lead := headline(result, profile, own)):
        lines, whole_cell = source_tables(profile, own)
        functions = replace(hot_spots(profile, HOT_SPOTS), title="All functions, by self time")
        # These modes are chosen for what is inside the libraries.
        functions = replace(functions, folded=mode not in ("calls", "native"))
        blocks = [*lines, *sources[:1], *own_functions(profile), *models_table(result), flame, *sources[1:]]
        blocks += [*whole_cell, functions]
    else:
        lead = f"{named(top)} has the most self time: {units.percent(top.share)}."
        blocks = [hot_spots(profile, HOT_SPOTS), *sources, *models_table(result), flame]
    if profile.unit == "bytes":
        lead = f"The peak was {profile.amount(profile.whole)}."
        if "retained_bytes" in result.meta:
            lead += f" At the end, {profile.amount(result.meta['retained_bytes'])} was still held."
    if "processes" in profile.tables:
        blocks.append(_processes(profile))
    if len(callers := profile.neighbours(top, callers=True)):
        blocks.append(_callers(profile, callers[:_MOST_ROWS], f"Callers of {label(top)}"))
    blocks.append(packages(profile, _MOST_ROWS, "By package"))
    if len(profile.tables["threads"]) > 1:
        blocks.append(_threads(profile))
    return Layout(context_of(result), lead, [*blocks, about], findings, _SLOWED.get(mode, ()))


def _is_standing(finding: str, result: Result) -> bool:
    return finding == result.meta["distortion"] or getattr(finding, "kind", "") == STANDING


def _processes(profile: Profile) -> Table:
    titles = {"process": "child process", "cpu_s": "CPU time", "sampled": "sampled"}
    table = frame_table(profile.tables["processes"], titles, _MOST_ROWS, "By process")
    return replace(table, folded=not children_cpu_s(profile))


def context_of(result: Result) -> list[str]:
    mode, samples, wall = result.meta["options"]["mode"], result.meta["samples"], result.meta.get("wall_s")
    return [
        *{"sample": [], "calls": ["every call recorded"], "file": ["from a file"]}.get(mode, [f"{mode} mode"]),
        *([] if samples is None else [units.counted(samples, "sample")]),
        *([] if wall is None else [units.seconds(wall, 2 if wall < 0.1 else 3)]),
    ]


def profile_flame(profile: Profile, most_bytes: int = USUAL_BYTES, folded: bool = False) -> Interactive:
    return flame_graph(profile.stacks, ["total"], profile.unit, profile.amount, most_bytes, folded)


def hot_spots(profile: Profile, most: int) -> Table:
    frame = profile.functions
    least = profile.whole / 1000 if profile.unit == "bytes" else 0
    count = max(1, min(most, int((frame["own"] > least).sum())))
    rows, rest = list(frame[:count].itertuples()), frame[count:]
    rest = rest[rest["own"] > 0]

    def column(title: str, cells: list[str], last: str = "", numeric: bool = True, code: bool = False) -> Column:
        return Column.of(title, [*cells, last] if len(rest) else cells, numeric, code)

    timed = profile.unit == "s"
    columns = [
        column("function", [label(row) for row in rows], f"{len(rest):,} more", numeric=False, code=True),
        column("where", [place(row) for row in rows], numeric=False),
        column(
            "self time" if timed else "own memory",
            [profile.amount(row.own) for row in rows],
            profile.amount(rest["own"].sum()),
        ),
        shares([row.share for row in rows] + [rest["share"].sum()] * bool(len(rest))),
        column("with callees", [profile.amount(row.total) for row in rows]),
    ]
    # Standing by while other processes compute is no idleness.
    if timed and not children_cpu_s(profile) and (frame["waiting_s"][:count] > 0.05 * frame["own"][:count]).any():
        columns.insert(4, column("waiting", [_waiting(row.waiting_s, row.own) for row in rows]))
    if profile.counted:
        columns.append(column("calls", [_calls(row) for row in rows]))
        columns.append(column("own a call", [units.seconds(row.self_per_call_s, 2) for row in rows]))
    elif not timed and frame["allocations"].notna().any():
        columns.append(column("allocations", [f"{row.allocations:,}" for row in rows]))
    return Table(columns)


def packages(profile: Profile, most: int, title: str = "") -> Table:
    table = profile.tables["packages"]
    names, amounts, parts = (table[column].tolist() for column in ("package", f"self_{profile.unit}", "share"))
    if len(table) > most:
        names = [*names[:most], f"{len(table) - most:,} more"]
        amounts, parts = ([*each[:most], sum(each[most:])] for each in (amounts, parts))
    amount = Column.of("time" if profile.unit == "s" else "memory", [profile.amount(each) for each in amounts])
    return Table([Column.of("package", names, numeric=False), amount, shares(parts)], title)


def shares(values: list[float]) -> Column:
    return Column("share", [share_cell(each) for each in values])


def _calls(row: Any) -> str:
    return f"{row.calls:,}" + (f" ({row.primitive_calls:,} outer)" if row.primitive_calls != row.calls else "")


def _waiting(waiting: float, whole: float) -> str:
    return f"{waiting / whole:.0%}" if waiting > 0.05 * whole else ""


def _callers(profile: Profile, callers: pd.DataFrame, title: str) -> Table:
    rows = list(callers.itertuples())
    columns = [
        Column.of("caller", [label(row) for row in rows], numeric=False, code=True),
        Column.of("where", [place(row) for row in rows], numeric=False),
        Column.of("in these calls", [profile.amount(row.total) for row in rows]),
        shares([min(1.0, row.share) for row in rows]),
        *([Column.of("calls", [f"{row.calls:,}" for row in rows])] if profile.counted else []),
    ]
    return Table(columns, title, "`callers NAME` and `callees NAME` go on from here. `view graph` draws them all.")


def _threads(profile: Profile) -> Table:
    table, total = profile.tables["threads"], f"total_{profile.unit}"
    shown = table.nlargest(_MOST_ROWS, total).sort_index()
    columns = [
        Column.of("thread", [name[:60] for name in shown["thread"]], numeric=False),
        Column.of("time" if profile.unit == "s" else "memory", [profile.amount(each) for each in shown[total]]),
    ]
    if profile.unit == "s" and shown["waiting_s"].notna().any() and not children_cpu_s(profile):
        columns.append(Column.of("waiting", list(map(_waiting, shown["waiting_s"], shown[total]))))
    return Table(
        columns, "By thread", f"{len(table) - len(shown):,} more are not shown." if len(table) > len(shown) else ""
    )


def profile_diff_view(result: Result) -> Layout:
    unit = unit_of(result)

    def amount(value: float) -> str:
        return "0" if not value else units.seconds(value, 2) if unit == "s" else units.size(value)

    was, now = result.meta[f"before_{unit}"], result.meta[f"after_{unit}"]
    lead = f"{'The time' if unit == 's' else 'The peak'} went from {amount(was)} to {amount(now)}"
    lead += f": {units.significant(now / was, 2)} of what it was." if was else "."
    context = [f"{result.meta['a']['id']} before, {result.meta['b']['id']} after"]
    frame = result.frame[(result.frame[f"before_{unit}"] > 0) | (result.frame[f"after_{unit}"] > 0)]
    if frame.empty:
        return Layout(context, lead, [])
    shown, rest = frame[:HOT_SPOTS], frame[HOT_SPOTS:]
    rows, more = list(shown.itertuples()), [""] * bool(len(rest))

    def figures(name: str) -> list[float]:
        return [*shown[f"{name}_{unit}"], *(rest[f"{name}_{unit}"].sum() for _ in more)]

    own = "self time" if unit == "s" else "own memory"
    columns = [
        Column.of("function", [*map(label, rows), *(f"{len(rest):,} more" for _ in more)], numeric=False, code=True),
        Column.of("where", [*map(place, rows), *more], numeric=False),
        Column.of(f"{own} before", [amount(each) for each in figures("before")]),
        Column.of("after", [amount(each) for each in figures("after")]),
        Column.of("change", ["+" * bool(each > 0) + amount(each) for each in figures("change")]),
        Column(
            "verdict", [*(Cell(row.verdict, _TONES.get(row.verdict, "plain")) for row in rows), *map(Cell, more)], False
        ),
    ]
    if frame[["calls_before", "calls_after"]].notna().all(axis=None):
        columns.insert(5, Column.of("calls", [*(f"{row.calls_before:,} → {row.calls_after:,}" for row in rows), *more]))
    stacks = result.tables["stacks"]
    totals = [f"total_before_{unit}", f"total_after_{unit}"]
    flame = flame_graph(stacks.assign(width=_widths(stacks, unit)), ["width", *totals], unit, amount)
    return Layout(context, lead, [Table(columns), flame])


def unit_of(result: Result) -> str:
    return "s" if "before_s" in result.frame else "bytes"


def _widths(stacks: pd.DataFrame, unit: str) -> list[float]:
    """Wide enough for both profiles, so that what has gone can be seen as well as what is new."""
    widths: list[float] = np.maximum(stacks[f"before_{unit}"], stacks[f"after_{unit}"]).tolist()
    for node, parent in reversed(list(enumerate(stacks["parent"].tolist()))):
        if parent >= 0:
            widths[parent] += widths[node]
    return widths


def heated_sources(profile: Profile, most: int | None = None, most_lines: int | None = None) -> list[Table]:
    """A table for each function, the dearest first. With limits, cheap functions and cold lines are left out."""
    lines = profile.tables.get("lines")
    if lines is None or lines.empty:
        return []
    amount = f"total_{profile.unit}"
    groups = lines.groupby(["file", "first_line", "function"])
    totals = groups[amount].sum().sort_values(ascending=False)
    shown = totals[totals >= _LEAST_SHARE * totals.max()][:most] if most else totals
    tables = [_table(profile, groups.get_group(key), amount, most_lines) for key in shown.index]
    if len(shown) < len(totals):
        more = f"`view lines` has {units.counted(len(totals) - len(shown), 'more function')}."
        tables[-1] = Table(tables[-1].columns, tables[-1].title, f"{tables[-1].note} {more}".strip(), folded=False)
    return tables


def _table(profile: Profile, lines: pd.DataFrame, amount: str, most: int | None) -> Table:
    whole, note = lines[amount].sum(), ""
    if most and len(lines) > most:
        note = f"These are the dearest {most} of {len(lines):,} lines."
        lines = lines.nlargest(most, amount).sort_index()
    rows = list(lines.itertuples())
    count = "hits" if profile.unit == "s" else "allocations"
    is_counted = lines[count].notna().all()
    texts = [row.source.expandtabs() for row in rows]
    margin = min((len(text) - len(text.lstrip()) for text in texts if text), default=0)

    def figure(row: Any) -> str:
        return units.seconds(row.total_s, 2) if profile.unit == "s" else profile.amount(row.total_bytes)

    def column(title: str, text: Any) -> Column:
        return Column.of(title, [text(row) if getattr(row, count if is_counted else amount) else "" for row in rows])

    columns = [
        Column.of("line", [str(row.line) for row in rows]),
        *([column(count, lambda row: f"{getattr(row, count):,}")] if is_counted else []),
        column("time" if profile.unit == "s" else "memory", figure),
        *([column("a hit", lambda row: units.seconds(row.per_hit_s, 2))] if is_counted and profile.unit == "s" else []),
        column("share", lambda row: share_cell(row.share).text),
        Column(
            "source",
            [
                Cell(clipped(text[margin:], _LONGEST_LINE), heat=row.share)
                for text, row in zip(texts, rows, strict=True)
            ],
            False,
            True,
        ),
    ]
    first = rows[0]
    name = first.file if first.function == "<module>" else f"{first.function} ({first.file}:{first.first_line})"
    total = units.seconds(whole, 2) if profile.unit == "s" else profile.amount(whole)
    return Table(columns, f"{name}: {total}", note, folded=False)
