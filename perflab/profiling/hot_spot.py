"""The answer of a profile: the deepest of the user's own functions and lines that holds most of the time."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from perflab.profiling.profile import Profile, is_own, label, lines_of, rows
from perflab.profiling.tables import KEY

# A thread that stands in one of these is there for the work of other threads or processes.
_COORDINATING = ("threading.py", "queue.py", "selectors.py", "concurrent/", "multiprocess", "joblib/")
_MOST = 0.5


@dataclass(frozen=True)
class HotSpot:
    """`function` is a row of the stacks, and `lines` are rows of the lines: its dearest, or those that tie for that.

    Shares are of the time of `threads`. `call` has most of the lines' time or, if there are none, of the function's.
    """

    function: Any
    share: float
    lines: list[Any]
    lines_share: float
    call: str
    threads: list[str]


class OwnCode:
    """The stacks of a profile, read for the user's own functions."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self.stacks = stacks = profile.stacks
        self._parents, self._totals = stacks["parent"].tolist(), stacks["total"].tolist()
        self._own = is_own(stacks).tolist()
        self._threads = stacks["thread"].tolist()

    @functools.cached_property
    def hot_spot(self) -> HotSpot | None:
        """In the thread that ran the code."""
        return self._hot_spot(self._threads[:1], None)

    @functools.cached_property
    def delegated(self) -> HotSpot | None:
        """In the other threads and processes, if the first thread mostly stands by for them."""
        if len(others := list(dict.fromkeys(self._threads))[1:]) == 0:
            return None
        first = self.stacks[self.stacks["thread"] == self._threads[0]]
        standing_by = first.loc[self._coordinating(first), "own"].sum()
        outermost = [node for node, above in self._own_above.items() if above < 0 and node >= len(first)]
        working = sum(self._totals[node] for node in outermost)
        if standing_by <= _MOST * first["own"].sum() or working < standing_by / 4:
            return None
        busy = {self._threads[node] for node in outermost}
        return self._hot_spot([each for each in others if each in busy], working)

    def _coordinating(self, first: pd.DataFrame) -> list[bool]:
        """A built-in, such as a lock's `acquire`, goes with its caller."""
        found: list[bool] = []
        for parent, function, file, line in rows(first, "parent", "function", "file", "line"):
            inherited = function == "<awaiting>" or (parent >= 0 and found[parent])
            found.append(file.startswith(_COORDINATING) if line else inherited)
        return found

    @functools.cached_property
    def _own_above(self) -> dict[int, int]:
        """For each node of the user's, the nearest such node above it, or -1."""
        nearest: list[int] = []
        for parent in self._parents:
            nearest.append(parent if parent < 0 or self._own[parent] else nearest[parent])
        return {node: above for node, above in enumerate(nearest) if self._own[node]}

    def _own_path(self, node: int) -> Iterator[int]:
        while node >= 0:
            yield node
            node = self._own_above[node]

    def _hot_spot(self, threads: list[str], whole: float | None) -> HotSpot | None:
        chosen = set(threads)
        keys = dict(zip(self._own_above, rows(self.stacks[KEY].take(list(self._own_above)), *KEY), strict=True))
        nodes: dict[tuple[Any, ...], list[int]] = defaultdict(list)
        totals: dict[tuple[Any, ...], float] = defaultdict(float)
        path: list[int] = []
        running: dict[tuple[Any, ...], int] = defaultdict(int)
        for node, above in self._own_above.items():
            while path and path[-1] != above:
                running[keys[path.pop()]] -= 1
            if self._threads[node] in chosen:
                nodes[keys[node]].append(node)
                totals[keys[node]] += 0.0 if running[keys[node]] else self._totals[node]
            path.append(node)
            running[keys[node]] += 1
        whole = whole or float(self.stacks.loc[self.stacks["thread"].isin(chosen), "own"].sum())
        if not totals or not (largest := max(totals.values())):
            return None
        heaviest = {key: max(nodes[key], key=self._totals.__getitem__) for key in totals}
        holders = [key for key in totals if totals[key] > _MOST * whole]
        if not holders:
            # The search goes on inside what has the most.
            outer = max(totals, key=totals.__getitem__)
            holders = [key for key in totals if totals[key] > _MOST * largest]
            holders = [key for key in holders if outer in (keys[node] for node in self._own_path(heaviest[key]))]
        depths = self.stacks["depth"].tolist()
        key = max(holders, key=lambda key: (depths[heaviest[key]], totals[key]))
        function = next(self.stacks[heaviest[key] : heaviest[key] + 1].itertuples())
        share = totals[key] / whole
        lines, part = self._dearest_lines(function)
        call = lines[0].call if len(lines) == 1 and hasattr(lines[0], "call") else ""
        call = call or ("" if lines and part <= _MOST else self._library_call(nodes[key], totals[key]))
        if len(lines) == 1 and function.function != "<module>" and function.function.startswith("<"):
            # A lambda or a comprehension is only a part of its line, which the code around it has whole.
            table = self._profile.tables["lines"]
            same = table[(table["file"] == lines[0].file) & (table["line"] == lines[0].line)]
            around: Any = next(same.nlargest(1, "total_s").itertuples())
            part = min(1 / share, part * around.total_s / lines[0].total_s)
            outer_call = getattr(around, "call", "")
            call = (outer_call or call) if function.function == "<lambda>" else (call or outer_call)
        return HotSpot(function, share, lines, share * part, call, threads)

    def _dearest_lines(self, function: Any) -> tuple[list[Any], float]:
        """With their share of the function."""
        if (table := self._profile.tables.get("lines")) is None:
            return [], 0.0
        table = lines_of(function, table)
        if function.source:
            # Each statement of a cell is a function of its own, and reaches to the next that was seen.
            starts = self._profile.functions[self._profile.functions["function"] == "<module>"]
            later = starts.loc[(starts["file"] == function.file) & (starts["line"] > function.line), "line"]
            table = table[(table["line"] >= function.line) & ~(table["line"] >= later.min())]
        if not (whole := table["total_s"].sum()):
            return [], 0.0
        dearest = table.nlargest(1, "total_s")
        if "shared_s" in table and (dearest["shared_s"] > _MOST * dearest["total_s"]).all():
            dearest = table[table["shared_s"] >= _MOST * dearest["shared_s"].max()]
        return list(dearest.itertuples()), float(dearest["total_s"].sum() / whole)

    def _library_call(self, nodes: list[int], total: float) -> str:
        stacks = self.stacks
        called = stacks[stacks["parent"].isin(nodes) & ~np.array(self._own)]
        called = called[(called["file"] != "") & ~called["file"].str.startswith("<frozen importlib")]
        totals = called.groupby(KEY)["total"].transform("sum")
        return next((label(row) for row in called[totals > _MOST * total].itertuples()), "")


def owner_name(function: Any) -> str:
    """A comprehension or a lambda goes by the function that it stands in. At the top level it has no name."""
    parts = str(function.qualified).split(".")
    while parts and parts[-1].startswith("<"):
        parts.pop()
    return ".".join(parts).rpartition("<locals>.")[2]
