"""The main tables of two results, side by side: for the kinds that need no more than that."""

import pandas as pd

from perflab.core.frames import TEXT
from perflab.core.kinds import kind_named
from perflab.core.result import Result

_ONE_RUN = "Each time is from one run, and runs vary, so no change is called faster or slower. `compare` can say."


def diff_tables(a: Result, b: Result) -> Result:
    """Each figure becomes one column for before, one for after and, if it is a number, one for its change."""
    shared = [name for name in a.frame if name in b.frame]
    own = kind_named(a.kind).diff
    keys = [name for name in own.keys if name in shared] or shared[:1]
    figures = [name for name in own.figures or shared if name in shared and name not in keys]
    before, after = (_numbered(each.frame, keys)[[*keys, "_n", *figures]] for each in (a, b))
    both = before.merge(after, "outer", on=[*keys, "_n"], suffixes=("_a", "_b"), indicator=True, sort=False)
    table, changed = both[keys].copy(), pd.Series(False, index=both.index)
    numbers = [name for name in figures if _is_number(before[name]) and _is_number(after[name])]
    for name in figures:
        was, now = (both[f"{name}_{side}"] for side in "ab")
        was, now = (each.astype(float if name in numbers else TEXT) for each in (was, now))
        table[_column(name, "before")], table[_column(name, "after")] = was, now
        if name in numbers:
            table[_column(name, "change")] = (now.fillna(0) - was.fillna(0)).where(was.notna() | now.notna())
        changed |= (was != now) & (was.notna() | now.notna())
    presence = both["_merge"].astype(TEXT).map({"left_only": "gone", "right_only": "new"})
    table["status"] = presence.fillna(changed.map({True: "changed", False: "equal"})).astype(TEXT)
    sizes = table[[_column(name, "change") for name in numbers[:1]]].abs().sum(axis=1)
    order = pd.DataFrame({"equal": table["status"] == "equal", "size": -sizes}).sort_values(["equal", "size"]).index
    timed = any(name == "seconds" or name.endswith("_s") for name in numbers)
    tables = {"changes": table.loc[order].reset_index(drop=True)}
    return Result("diff", "", tables, {}, [_ONE_RUN] * timed)


def _column(name: str, side: str) -> str:
    """The unit stays last, as in `total_before_s`."""
    stem, _, unit = ("_s" if name == "seconds" else name).rpartition("_")
    return f"{stem}_{side}_{unit}".lstrip("_") if unit in ("s", "bytes") else f"{name}_{side}"


def _numbered(frame: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Rows that share a name are matched in order."""
    named = frame.astype(dict.fromkeys(keys, TEXT))
    return named.assign(_n=named.groupby(keys, dropna=False).cumcount() if keys else range(len(frame)))


def _is_number(column: pd.Series) -> bool:
    return bool(pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column))
