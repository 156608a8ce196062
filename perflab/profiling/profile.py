"""A `profile` result as views, exports and findings read it: whatever its mode."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.core.text import clipped
from perflab.profiling.tables import KEY

_LONGEST_LABEL = 60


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
