"""A recording as tidy frames."""

from typing import Any

import numpy as np
import pandas as pd

from perflab.core.frames import TEXT
from perflab.profiling.places import IMPORTS, OWN_CODE, Place
from perflab.profiling.recorder import Line, Recording
from perflab.profiling.sampled_lines import LINE_KEY, sampled_lines
from perflab.profiling.tally import Sums

KEY = ["function", "file", "line", "qualified"]
_NAMES = ["function", "file", "line"]


def all_tables(recording: Recording) -> dict[str, pd.DataFrame]:
    places = pd.DataFrame(list(recording.tally.places), columns=list(Place._fields))
    places = places.astype(dict.fromkeys(Place._fields, TEXT) | {"line": "int64"})
    stacks = _stacks(recording, places)
    tables = {
        "functions": _functions(recording, places),
        "stacks": stacks,
        "threads": _grouped(recording, stacks, "thread"),
        "edges": _edges(recording, places),
        "packages": _packages(recording, stacks),
    }
    sampled = sampled_lines(recording.tally)
    if recording.lines is not None:
        tables["lines"] = _lines(recording.lines, recording.unit)
        if recording.unit == "s":
            tables["lines"] = tables["lines"].merge(sampled[[*LINE_KEY, "call"]], how="left").fillna({"call": ""})
    elif len(sampled):
        tables["lines"] = sampled
    return tables


def _stacks(recording: Recording, places: pd.DataFrame) -> pd.DataFrame:
    """One row a node, each followed by those below it. `parent` is -1 at a thread's outermost frames."""
    known = list(recording.tally.places)
    rows: list[tuple[Any, ...]] = []
    for thread, tree in recording.tally.trees.items():
        work = [(branch, -1, 0, "") for branch in tree.children.values()]
        while work:
            each, parent, depth, above = work.pop()
            package = _package(known[each.place], above)
            work += [(child, len(rows), depth + 1, package) for child in each.children.values()]
            rows.append(
                (parent, depth, thread, each.place, package, each.own, each.total, each.waiting, each.late, each.count)
            )
    types = {"parent": "int64", "depth": "int64", "thread": TEXT, "place": "int64", "package": TEXT}
    types |= dict.fromkeys(["own", "total", "waiting", "late"], "float64") | {"count": "int64"}
    raw = pd.DataFrame(rows, columns=list(types)).astype(types)
    named = places.take(raw["place"]).reset_index(drop=True)
    head = pd.DataFrame({"node": np.arange(len(raw))}).join(raw[["parent", "depth", "thread"]])
    table = head.join(named[[*_NAMES, "source"]]).assign(**_figures(recording, raw))
    late = {"late_s": raw["late"]} if recording.unit == "s" else {}
    return table.assign(**late, qualified=named["qualified"], package=raw["package"])


def _package(place: Place, above: str) -> str:
    """Whose time this is. All that an import runs counts as importing."""
    if above == IMPORTS or (place.function == "_find_and_load" and "importlib" in place.file):
        return IMPORTS
    return place.package or above or (OWN_CODE if place.file or not place.function.startswith("<") else place.function)


def _figures(recording: Recording, raw: pd.DataFrame) -> dict[str, Any]:
    count = raw["count"] if recording.counted else np.nan
    if recording.unit == "bytes":
        sizes = {"self_bytes": raw["own"].round().astype("int64"), "total_bytes": raw["total"].round().astype("int64")}
        return {"self_s": np.nan, "total_s": np.nan, "calls": np.nan, **sizes, "allocations": count}
    waiting = raw["waiting"] if recording.waits else np.nan
    return {"self_s": raw["own"], "total_s": raw["total"], "calls": count, "waiting_s": waiting}


def _sums(sums: list[Sums]) -> pd.DataFrame:
    types = {"own": "float64", "total": "float64", "waiting": "float64", "count": "int64", "outer_count": "int64"}
    rows = [(each.own, each.total, each.waiting, each.count, each.outer_count) for each in sums]
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def _functions(recording: Recording, places: pd.DataFrame) -> pd.DataFrame:
    """One row a function, by self time. A recursive function's total counts its outermost call alone."""
    numbers = list(recording.tally.functions)
    raw, named = _sums(list(recording.tally.functions.values())), places.take(numbers).reset_index(drop=True)
    table = named[_NAMES].assign(**_figures(recording, raw), share=raw["own"] / (raw["own"].sum() or 1))
    if recording.counted and recording.unit == "s":
        table["primitive_calls"] = raw["outer_count"]
        table["self_per_call_s"] = raw["own"] / raw["count"].where(raw["count"] > 0)
        table["total_per_call_s"] = raw["total"] / raw["outer_count"].where(raw["outer_count"] > 0)
    table = table.join(named[["source", "qualified", "package"]])
    return table.take(np.lexsort((-raw["total"], -raw["own"]))).reset_index(drop=True)


def _edges(recording: Recording, places: pd.DataFrame) -> pd.DataFrame:
    """One row for each caller of each function, with the function's figures in those calls."""
    pairs = np.array(list(recording.tally.edges), dtype="int64").reshape(-1, 2)
    raw = _sums(list(recording.tally.edges.values()))
    caller, callee = (places[KEY].take(numbers).reset_index(drop=True) for numbers in pairs.T)
    table = caller.add_prefix("caller_").join(callee).assign(**_figures(recording, raw))
    if recording.counted and recording.unit == "s":
        table["primitive_calls"] = raw["outer_count"]
    return table.take(np.argsort(-raw["total"], kind="stable")).reset_index(drop=True)


def _grouped(recording: Recording, stacks: pd.DataFrame, by: str) -> pd.DataFrame:
    columns = {f"self_{recording.unit}": f"total_{recording.unit}"}
    columns |= {"waiting_s": "waiting_s"} if recording.unit == "s" else {}
    return stacks.groupby(by, sort=False)[list(columns)].sum(min_count=1).rename(columns=columns).reset_index()


def _packages(recording: Recording, stacks: pd.DataFrame) -> pd.DataFrame:
    own = f"self_{recording.unit}"
    table = _grouped(recording, stacks, "package").rename(columns={f"total_{recording.unit}": own})
    table["share"] = table[own] / (table[own].sum() or 1)
    return table[table[own] > 0].sort_values(own, ascending=False, ignore_index=True)


def _lines(lines: list[Line], unit: str) -> pd.DataFrame:
    """`share` is of the line's function."""
    types = dict.fromkeys(Line._fields, "int64") | dict.fromkeys(["function", "file", "source"], TEXT)
    table = pd.DataFrame(lines, columns=list(Line._fields)).astype(
        types | {"amount": "float64" if unit == "s" else "int64"}
    )
    whole = table.groupby(["file", "first_line", "function"])["amount"].transform("sum")
    table["share"] = table["amount"] / whole.where(whole > 0, 1)
    if unit == "s":
        table["per_hit_s"] = table["amount"] / table["hits"].where(table["hits"] > 0)
    names = {"amount": "total_s"} if unit == "s" else {"amount": "total_bytes", "hits": "allocations"}
    return table.rename(columns=names).sort_values(["file", "first_line", "function", "line"], ignore_index=True)
