"""Who calls a function, and whom it calls."""

import re
from typing import Any

import pandas as pd

from perflab.core.errors import PerflabError, suggest
from perflab.core.paths import short_path
from perflab.profiling.profile import Profile, place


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
