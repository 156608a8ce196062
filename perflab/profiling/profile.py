"""A `profile` result as views, exports and findings read it: whatever its mode."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from perflab.core import units
from perflab.core.errors import PerflabError, suggest
from perflab.core.paths import clipped, short_path
from perflab.core.result import Result
from perflab.profiling.places import OWN_CODE, is_model
from perflab.profiling.tables import KEY
from perflab.profiling.tally import OTHER_THREADS

_LONGEST_LABEL = 60
# Spelt out, a recursion n deep takes n² frames. Past this depth, a function that is on the stack isn't repeated.
_FULL_DEPTH = 200


@dataclass(frozen=True)
class Profile:
    """`unit` is `s` or `bytes`. The frames here have the result's columns, and `own` and `total` in that unit."""

    tables: dict[str, pd.DataFrame]
    unit: str

    @staticmethod
    def of(result: Result) -> "Profile":
        if result.kind != "profile":
            raise PerflabError(f"{result.name!r} is a result of {result.kind}, not a profile.")
        return Profile(result.tables, "bytes" if "self_bytes" in result.frame else "s")

    @functools.cached_property
    def functions(self) -> pd.DataFrame:
        return self._with_amounts("functions")

    @functools.cached_property
    def stacks(self) -> pd.DataFrame:
        return self._with_amounts("stacks")

    @functools.cached_property
    def edges(self) -> pd.DataFrame:
        return self._with_amounts("edges")

    @functools.cached_property
    def whole(self) -> float:
        return float(self.functions["own"].sum())

    @functools.cached_property
    def elapsed(self) -> float:
        """The time of the longest thread. With several, `whole` is more."""
        threads = self.tables["threads"]
        return float(max(threads.loc[threads["thread"] != OTHER_THREADS, f"total_{self.unit}"], default=0.0))

    @functools.cached_property
    def in_models(self) -> list[bool]:
        """For each node of the stacks, whether it is a model's frame or lies below one."""
        if not any(map(is_model, self.stacks["file"].unique())):
            return [False] * len(self.stacks)
        inside: list[bool] = []
        for parent, file in rows(self.stacks, "parent", "file"):
            inside.append(is_model(file) or (parent >= 0 and inside[parent]))
        return inside

    @property
    def counted(self) -> bool:
        return "primitive_calls" in self.tables["functions"]

    def amount(self, value: float) -> str:
        if self.unit == "bytes":
            return units.size(value) if abs(value) >= 1000 else f"{value:.0f} B"
        # A sampler knows nothing finer than its millisecond.
        return units.seconds(value, 3 if abs(value) >= 0.1 else 2 if self.counted or abs(value) >= 0.01 else 1)

    def edges_at(self, function: Any, end: str = "") -> pd.DataFrame:
        """The calls of a function or, with `end="caller_"`, those that it makes."""
        edges = self.edges
        for column in KEY:
            edges = edges[edges[end + column] == getattr(function, column)]
        return edges

    def neighbours(self, function: Any, callers: bool) -> pd.DataFrame:
        """The function's callers or callees, each with the figures of the calls between the two."""
        edges = self.edges_at(function, "" if callers else "caller_")
        names = edges[[f"caller_{column}" if callers else column for column in KEY]].set_axis(KEY, axis=1)
        figures = edges.drop(columns=[*KEY, *(f"caller_{column}" for column in KEY)])
        statements = self.functions.loc[self.functions["function"] == "<module>", [*KEY, "source"]]
        table = names.join(figures).merge(statements.drop_duplicates(KEY), on=KEY, how="left").fillna({"source": ""})
        return table.assign(share=table["total"] / (function.total or 1))

    def _with_amounts(self, name: str) -> pd.DataFrame:
        table = self.tables[name]
        return table.assign(own=table[f"self_{self.unit}"], total=table[f"total_{self.unit}"])


def is_own(table: pd.DataFrame) -> "pd.Series[bool]":
    """Which rows are Python functions of the user's."""
    return (table["package"] == OWN_CODE) & (table["line"] > 0)


def lines_of(function: Any, lines: pd.DataFrame) -> pd.DataFrame:
    """The top level of a file or a cell counts as one function."""
    lines = lines[(lines["file"] == function.file) & (lines["function"] == function.function)]
    return lines if function.function == "<module>" else lines[lines["first_line"] == function.line]


def label(row: Any, longest: int = _LONGEST_LABEL) -> str:
    """A function's name with its class or, for a statement of a cell, its text."""
    text = str(row.source or getattr(row, "qualified", row.function).rpartition("<locals>.")[2])
    return clipped(text, longest)


def place(row: Any) -> str:
    return f"{row.file}:{row.line}" if row.line else str(row.file)


def named(row: Any) -> str:
    return f"{label(row)} ({place(row)})" if row.file else label(row)


def rows(table: pd.DataFrame, *columns: str) -> Iterator[tuple[Any, ...]]:
    """Far quicker than `itertuples`, where there are columns of text."""
    return zip(*(table[column].tolist() for column in columns), strict=True)


def relatives(profile: Profile, function: object, callers: bool) -> pd.DataFrame:
    table = profile.neighbours(find_function(profile, function), callers).drop(columns=["own", "total"])
    last = ["share", "source", "qualified"]
    return table[[*(column for column in table if column not in last), *last]]


def find_function(profile: Profile, function: object) -> Any:
    """By a name, with its class or not; by `file:line` or `file:name`; or by the function itself. None is the top."""
    table = profile.functions
    if table.empty:
        raise PerflabError("This profile has no functions in it.")
    if function is None:
        return next(table.itertuples())
    text = function if isinstance(function, str) else _spelt(function)
    found = _called(table, text)
    if found.empty and (parts := re.fullmatch(r"(.+):([^:]+)", text)):
        inside = table[(table["file"] == parts[1]) | table["file"].str.endswith(f"/{parts[1]}")]
        found = inside[inside["line"] == int(parts[2])] if parts[2].isdecimal() else _called(inside, parts[2])
    if found.empty and not isinstance(function, str):
        found = table[table["function"] == getattr(function, "__name__", None)]
    if found.empty:
        hint = suggest(text, table["function"].unique(), otherwise="Its `frame` lists those that were seen.")
        raise PerflabError(f"The profile has no function {text!r}. {hint}")
    if len(found) > 1:
        best = found.nlargest(4, "total")
        distinct = not found["qualified"].duplicated().any()
        spellings = [row.qualified if distinct and row.qualified != text else place(row) for row in best.itertuples()]
        raise PerflabError(f"{len(found)} functions go by {text!r}. Say which: {', '.join(map(repr, spellings))}.")
    return next(found.itertuples())


def _called(table: pd.DataFrame, name: str) -> pd.DataFrame:
    names = table["qualified"]
    exact = table[(table["function"] == name) | (names == name)]
    return exact if len(exact) else table[names.str.endswith(f".{name}")]


def _spelt(function: Any) -> str:
    if not callable(function):
        raise PerflabError(f"Expected a function or its name, not {type(function).__name__}.")
    code = getattr(getattr(function, "__wrapped__", function), "__code__", None)
    if code is None:
        return str(getattr(function, "__qualname__", function))
    return f"{short_path(code.co_filename)}:{code.co_qualname if code.co_name != '<lambda>' else code.co_firstlineno}"


class Frame(NamedTuple):
    function: str
    file: str
    line: int


def whole_stacks(profile: Profile) -> dict[tuple[str, tuple[Frame, ...]], float]:
    """The own amount at the end of each stack of each thread, outermost frame first."""
    found: dict[tuple[str, tuple[Frame, ...]], float] = defaultdict(float)
    path: list[tuple[Frame, ...]] = []
    for thread, depth, own, *place in rows(profile.stacks, "thread", "depth", "own", *Frame._fields):
        del path[depth:]
        frame, above = Frame(*place), path[-1] if path else ()
        if depth >= _FULL_DEPTH and frame in above[_FULL_DEPTH:]:
            above = (*above[:_FULL_DEPTH], *(each for each in above[_FULL_DEPTH:] if each != frame))
        path.append((*above, frame))
        if own:
            found[thread, path[-1]] += own
    return found
