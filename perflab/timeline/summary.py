"""From a trace to its result, and from that result to a summary sorted, split and scaled as asked."""

from collections.abc import Iterator, Mapping

import pandas as pd

from perflab.core import units
from perflab.core.errors import PerflabError, suggest
from perflab.core.findings import advice, caveats
from perflab.core.frames import TEXT
from perflab.core.result import Result
from perflab.timeline.nesting import covered
from perflab.timeline.record import Trace, Usage
from perflab.timeline.tables import base_tables
from perflab.timeline.views import LANE, VIEWS, Source

_ALWAYS = ("names", "events", "threads")
_UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_MUCH_LOADING = 0.25
_MUCH_OVERHEAD = 1.2
_FEWEST_STEPS = 2


def summarise(trace: Trace) -> Result:
    trace = trace.shifted(-trace.origin)
    windows = list(trace.windows) or [(0, int(trace.events["end"].max()))] if len(trace.events) else list(trace.windows)
    base = base_tables(trace)
    meta = {
        "options": {},
        "recorded_s": covered([start for start, _ in windows], [end for _, end in windows]) / 1e9,
        "recording": {
            "epoch_ns": trace.epoch,
            "windows_ns": [list(window) for window in windows],
            "unfinished_steps": [list(step) for step in trace.steps if step.end is None],
            "usage": [list(each) for each in trace.usage],
            "notes": list(trace.notes),
        },
    }
    source = Source(base, meta, [])
    tables = {name: view(source) for name, view in VIEWS.items()} | base
    tables = {name: _plain(table) for name, table in tables.items() if len(table) or name in _ALWAYS}
    return Result(
        "trace", "trace", tables, meta, [*caveats("missed", *trace.notes), *advice("steps", *findings(tables))]
    )


def by_thread(result: Result, view: str) -> pd.DataFrame:
    if view not in VIEWS:
        raise PerflabError(f"The table {view!r} can't be split by thread. These can: {', '.join(VIEWS)}.")
    table = _plain(VIEWS[view](Source(result.tables, result.meta, LANE)))
    known = {(each.pid, each.tid): each.thread for each in map(Usage._make, result.meta["recording"]["usage"])}
    known |= {(each.pid, each.tid): each.thread for each in result.tables["threads"].itertuples()}
    names = [known.get((pid, tid)) or f"thread {tid}" for pid, tid in table[LANE].itertuples(index=False)]
    table = table[LANE].assign(thread=pd.array(names, dtype=TEXT)).join(table.drop(columns=LANE))
    return table.sort_values(LANE, kind="stable", ignore_index=True)


def arrange(table: pd.DataFrame, sort: str | None, unit: str) -> pd.DataFrame:
    """Numbers are sorted from the largest, and text from A. A column of times takes the unit into its name."""
    unit = str(unit).lower().replace("µ", "u").replace("μ", "u")
    if unit not in _UNITS:
        raise PerflabError(f"No unit {unit!r}. Choose from: {', '.join(_UNITS)}.")
    times = [name for name in table if name.endswith("_s") and not name.endswith("_per_s")]
    renamed = {name: f"{name[:-1]}{unit}" for name in times}
    if sort is not None:
        spellings = {name.removesuffix("_s") if name in times else name: name for name in table}
        column = (spellings | {new: old for old, new in renamed.items()} | {name: name for name in table}).get(sort)
        if column is None:
            raise PerflabError(f"No column {sort!r} to sort by. {suggest(str(sort), spellings)}")
        rising = not pd.api.types.is_numeric_dtype(table[column]) or column in ("start_s", "step", *LANE)
        table = table.sort_values(column, ascending=rising, kind="stable", ignore_index=True)
    return table.assign(**{name: table[name] * _UNITS[unit] for name in times}).rename(columns=renamed)


def _plain(table: pd.DataFrame) -> pd.DataFrame:
    coded = [name for name, kind in table.dtypes.items() if isinstance(kind, pd.CategoricalDtype)]
    texts = {name: table[name].cat.categories.array.take(table[name].cat.codes.to_numpy()) for name in coded}
    return table.assign(**texts).reset_index(drop=True)


def findings(tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    if (steps := tables.get("steps")) is not None:
        yield from _about_steps(steps)
    if (talk := tables.get("communication")) is not None and talk["exposed_s"].sum() > talk["overlap_s"].sum():
        hidden = units.percent(talk["overlap_s"].sum() / talk["communication_s"].sum())
        yield f"Only {hidden} of the communication overlaps with compute."
    events = tables["events"]
    if len(raised := events.loc[events["detail"].str.startswith("raised "), ["name", "detail"]]):
        name, detail = raised.iloc[-1]
        more = f" {units.counted(len(raised), 'span')} in all ended with an exception." if len(raised) > 1 else ""
        yield f"{name!r} {detail}.{more}"


def _about_steps(steps: pd.DataFrame) -> Iterator[str]:
    recorded, closed = (steps[steps["state"] == state] for state in ("recorded", "closed"))
    # The first step pays for much that no later one does.
    closed = closed[closed["step"] > 0]
    typical = closed if len(closed) >= _FEWEST_STEPS else recorded
    if len(typical) and (loading := (typical["data_s"] / typical["step_s"]).median()) > _MUCH_LOADING:
        which = "A closed step" if typical is closed else "A step"
        yield f"{which} waits for data {units.percent(loading)} of its time. Try more loader workers, or prefetching."
    if min(len(recorded), len(closed)) >= _FEWEST_STEPS:
        ratio = recorded["step_s"].median() / closed["step_s"].median()
        if ratio > _MUCH_OVERHEAD:
            yield f"Recorded steps took {ratio:.1f}x as long as closed ones, so short events look dearer than they are."
