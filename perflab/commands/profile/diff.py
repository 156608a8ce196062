"""What changed between two profiles, by function and by stack."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.findings import Finding
from perflab.core.frames import TEXT
from perflab.core.result import Result
from perflab.profiling.places import OWN_CODE, is_cell
from perflab.profiling.profile import Profile, named, rows
from perflab.profiling.tables import KEY

_NAMES = ["function", "file", "line", "source", "qualified", "package"]
# Two runs of the same code differ by this much on an ordinary machine.
_DRIFT = 0.1
_LEAST_SHARE = 0.01


def diff_profiles(a: Result, b: Result) -> Result:
    before, after = Profile.of(a), Profile.of(b)
    if before.unit != after.unit:
        raise PerflabError(f"Of {a.name!r} and {b.name!r}, one measures memory and the other time.")
    unit, pairs = before.unit, match_functions(before.functions, after.functions)
    old, new = (np.array([pair[side] for pair in pairs], dtype="int64") for side in (0, 1))
    first, second = (
        before.functions.reindex(old).reset_index(drop=True),
        after.functions.reindex(new).reset_index(drop=True),
    )
    table = second[_NAMES].fillna(first[_NAMES]).astype({"line": "int64"})
    stacks = _stacks([(before, old), (after, new)], table)
    figures: dict[str, Any] = {}
    for name, column in (("", "own"), ("total_", "total")):
        was, now = first[column].fillna(0), second[column].fillna(0)
        figures |= {f"{name}before_{unit}": was, f"{name}after_{unit}": now, f"{name}change_{unit}": now - was}
    for name, profile, side in (("before", before, first), ("after", after, second)):
        figures[f"calls_{name}"] = side["calls"].fillna(0).astype("int64") if profile.counted else np.nan
    was, now = figures[f"before_{unit}"], figures[f"after_{unit}"]
    noise = 2 * np.sqrt(was * _sample_s(a) + now * _sample_s(b))
    least = np.maximum(np.maximum(noise, _DRIFT * np.maximum(was, now)), _LEAST_SHARE * max(before.whole, after.whole))
    words = ("smaller", "larger") if unit == "bytes" else ("faster", "slower")
    verdict = np.select(
        [abs(now - was) <= least, new < 0, old < 0, now < was], ["unclear", "gone", "new", words[0]], words[1]
    )
    table = table[_NAMES[:3]].assign(**figures, verdict=pd.Series(verdict, dtype=TEXT)).join(table[_NAMES[3:]])
    table = table.take(np.argsort(-abs(now - was), kind="stable")).reset_index(drop=True)
    key = "wall_s" if unit == "s" else "peak_bytes"
    meta = {f"before_{unit}": a.meta.get(key, before.whole), f"after_{unit}": b.meta.get(key, after.whole)}
    return Result("diff", "", {"functions": table, "stacks": stacks}, meta, list(_findings(a, b, table, after)))


def _sample_s(result: Result) -> float:
    """What one sample weighs. A count of n samples is uncertain by its square root."""
    samples = result.meta.get("samples")
    return result.meta.get("wall_s", 0.0) / samples if samples else 0.0


def _stacks(sides: list[tuple[Profile, Any]], names: pd.DataFrame) -> pd.DataFrame:
    """Both trees as one. Threads are merged, and so are a cell's statements, which an edit is likely to change."""
    cell = len(names)
    nodes: dict[tuple[int, int], int] = {}
    amounts: list[list[float]] = []
    for side, (profile, indices) in enumerate(sides):
        keys = list(rows(profile.functions, *KEY))
        numbers = {keys[index]: row for row, index in enumerate(indices.tolist()) if index >= 0}
        merged = {-1: -1}
        for node, parent, source, own, total, *key in rows(
            profile.stacks, "node", "parent", "source", "own", "total", *KEY
        ):
            step = (merged[parent], cell if source else numbers.get(tuple(key), cell + 1))
            if step not in nodes:
                nodes[step] = len(amounts)
                amounts.append([0.0] * 4)
            merged[node] = nodes[step]
            amounts[merged[node]][side] += own
            amounts[merged[node]][2 + side] += total
    unit = sides[0][0].unit
    extra = pd.DataFrame([(name, "", 0, "", name, "") for name in ("<cell>", "<small branches>")], columns=_NAMES)
    parents, functions = np.array(list(nodes), dtype="int64").reshape(-1, 2).T
    table = pd.DataFrame({"node": np.arange(len(nodes)), "parent": parents})
    table = table.join(pd.concat([names, extra], ignore_index=True).take(functions).reset_index(drop=True))
    columns = [f"{name}_{unit}" for name in ("before", "after", "total_before", "total_after")]
    return table.join(pd.DataFrame(amounts, columns=columns, dtype="float64"))


def _findings(a: Result, b: Result, table: pd.DataFrame, after: Profile) -> Iterator[str]:
    modes = [each.meta["options"]["mode"] for each in (a, b)]
    if modes[0] != modes[1]:
        yield f"The modes differ ({' and '.join(modes)}), and each distorts in its own way. Use one mode for both."
    clear, change = table[table["verdict"] != "unclear"], f"change_{after.unit}"
    for title, part in (("gain", clear[clear[change] < 0]), ("loss", clear[clear[change] > 0])):
        for row in part[:1].itertuples():
            was, now = (after.amount(getattr(row, f"{when}_{after.unit}")) for when in ("before", "after"))
            counts = (row.calls_before, row.calls_after)
            differ = counts[0] != counts[1] and not math.isnan(sum(counts))
            calls = f", and from {counts[0]:,} to {units.counted(counts[1], 'call')}" if differ else ""
            yield Finding(f"The largest {title} is in {named(row)}: from {was} to {now}{calls}.", "change")
    if after.unit == "s":
        yield "Each profile is one run, and runs vary. `compare` gives the ratio with an interval."


class _Function(NamedTuple):
    function: str
    file: str
    line: int
    qualified: str
    source: str
    package: str

    @property
    def home(self) -> str:
        return "Cell" if is_cell(self.file) else self.file


def match_functions(before: pd.DataFrame, after: pd.DataFrame) -> list[tuple[int, int]]:
    """Pairs of row numbers, with -1 for a function that one of the two lacks."""
    old, new = (
        {i: _Function(*row) for i, row in enumerate(rows(each, *_Function._fields))} for each in (before, after)
    )
    # pstats and speedscope files name no classes.
    classless = any(all(each.qualified == each.function for each in side.values() if each.line) for side in (old, new))
    rules: list[Callable[[_Function], object]] = [
        lambda each: (each.file, each.qualified, each.source),
        lambda each: (each.home, each.qualified, each.source),
        lambda each: (each.file, each.qualified, each.source, each.line),
        lambda each: (each.home, each.qualified, each.source, each.line),
        lambda each: (each.home, each.function, each.source) if classless else None,
        # Moved from a cell to a module, or saved as another script.
        lambda each: (each.qualified, each.source) if each.package == OWN_CODE else None,
    ]
    pairs: list[tuple[int, int]] = []
    for rule in rules:
        earlier, later = _groups(old, rule), _groups(new, rule)
        for key in earlier.keys() & later.keys():
            # Several of one name, such as lambdas, pair up in the order in which they stand.
            if key is not None and len(earlier[key]) == len(later[key]):
                pairs += zip(earlier[key], later[key], strict=True)
        for first, second in pairs:
            old.pop(first, None)
            new.pop(second, None)
    return [*sorted(pairs), *((first, -1) for first in old), *((-1, second) for second in new)]


def _groups(functions: dict[int, _Function], rule: Callable[[_Function], object]) -> dict[object, list[int]]:
    groups = defaultdict(list)
    for number, function in sorted(functions.items(), key=lambda item: (len(item[1].file), item[1].file, item[1].line)):
        groups[rule(function)].append(number)
    return groups
