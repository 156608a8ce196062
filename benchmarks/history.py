"""The History view with 10,000 results, against pandas reading the same listing whole from the same file."""

import contextlib
import os
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import timedelta

import pandas as pd

import perflab
from benchmarks.figure import Figure, trials
from perflab.store.packing import Packed
from tests.support.clicking import click, control, controls, error_in, fill

_RESULTS, _NAMES = 10_000, 50


def measure(scale: float) -> Iterator[Figure]:
    home = os.environ["PERFLAB_HOME"]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PERFLAB_HOME"] = folder
        try:
            yield from _figures(_fill_store(folder), trials(15, scale))
        finally:
            os.environ["PERFLAB_HOME"] = home


def _figures(file: str, repeats: int) -> Iterator[Figure]:
    def peer() -> None:
        with contextlib.closing(sqlite3.connect(file)) as link:
            pd.read_sql("SELECT id, name, kind, created, model, notes FROM results", link, parse_dates=["created"])

    indexing_s = _seconds(perflab.runs)
    yield Figure("indexing them, once, as for a store of an older release", f"{indexing_s:.0f} s")
    view = perflab.dashboard(view="history")
    assert len(view.frame) == _RESULTS
    turn = iter(range(10**9))
    actions: dict[str, tuple[Callable[[], object], float | None]] = {
        "turning a page": (lambda: click(view, "Next"), 1),
        "a search that 200 results match": (lambda: fill(view, "Search", f"nightly-{next(turn) % _NAMES:02}"), 1),
        "a search that all match": (lambda: fill(view, "Search", ["night", "nightly"][next(turn) % 2]), 1),
        "sorting by name": (lambda: _sort(view), 1),
        "opening the view": (lambda: perflab.dashboard(view="history"), None),
        "the trend of 200 results, drawn": (lambda: _follow(view), None),
    }
    for title, (action, limit) in actions.items():
        pairs = [(_seconds(action), _seconds(peer)) for _ in range(repeats)]
        assert not error_in(view)
        ours, theirs = (statistics.median(times) for times in zip(*pairs, strict=True))
        measured = f"{ours / theirs:.2f} ({ours * 1e3:.1f} ms against {theirs * 1e3:.0f} ms)"
        yield Figure(
            f"{title}, over `read_sql`", measured, *([f"under {limit}", ours < limit * theirs] if limit else [])
        )


def _sort(view: object) -> None:
    click(view, next(title for title in ("name", "name ▲", "name ▼") if controls(view, title)))


def _follow(view: object) -> None:
    if control(view, "Trend").disabled:
        fill(view, "Search", "nightly-49")
        fill(view, "nightly-49", True)
    click(view, "Trend")


def _fill_store(folder: str) -> str:
    """One real result, copied whole with its tables: to measure so many would take hours."""
    result = perflab.compare({"sum": lambda: sum(range(99)), "max": lambda: max(range(99))}, budget=0.05)
    file, packed = os.path.join(folder, "results.sqlite"), Packed.of(result)
    with contextlib.closing(sqlite3.connect(file)) as link, link:
        for number in range(_RESULTS):
            stamp = (result.created - timedelta(minutes=_RESULTS - number)).isoformat(timespec="microseconds")
            copy = packed.entry._replace(id=f"{number:012x}", name=f"nightly-{number % _NAMES:02}", stamp=stamp)
            link.execute("INSERT INTO results VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", (*copy, copy.searched))
            details = copy.id, packed.meta, packed.findings, packed._replace(entry=copy).checksum
            link.execute("INSERT INTO details VALUES (?, ?, ?, ?)", details)
            tables = [(copy.id, position, *table) for position, table in enumerate(packed.tables)]
            link.executemany("INSERT INTO tables VALUES (?, ?, ?, ?)", tables)
    perflab.delete(result)
    return file


def _seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began
