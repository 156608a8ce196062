"""What `runs` says of each result, and the index that holds it."""

import contextlib
import math
import sqlite3
from pathlib import Path

import pandas as pd
import pytest

import perflab
from perflab.store.database import Database
from perflab.store.history import history
from tests.support.made_up import stored_race
from tests.support.results import traced, work

INDEX = Path(".perflab/index.sqlite")


def listed(result):
    return perflab.runs().set_index("id").loc[result.id]


def test_a_real_run_has_its_shape_and_engine_and_is_found_by_variant_and_pass(transformer):
    variants = {"default": {}, "Unfused": {"off": ["GeluFusionL2"]}}
    result = perflab.run(transformer, variants, shapes={"sequence": 16}, budget=0.01)
    stored_race("other", 1.0)
    assert listed(result)[["shape", "engine", "figure_of"]].tolist() == ["1x16", "onnxruntime", "default"]
    assert listed(result)["time_s"] == result.frame["median_s"][0]
    for words in ("unfused", "gelufusion", "1x16 onnxruntime"):
        assert list(perflab.runs(search=words)["id"]) == [result.id]


def test_a_profilers_overhead_is_in_no_figure(transformer):
    ops = perflab.ops(transformer, runs=2)
    assert listed(ops)["time_s"] == ops.tables["variants"]["unprofiled_s"][0]
    for result in (perflab.profile(work, "calls"), perflab.trace(traced, frameworks=False)):
        assert math.isnan(listed(result)["time_s"])
    sampled = perflab.profile(lambda: [work() for _ in range(50)])
    assert listed(sampled)["time_s"] == sampled.meta["wall_s"]


@pytest.mark.parametrize(
    ("made", "ended", "status"),
    [
        ({"ended": "interrupt"}, "interrupted", "cancelled"),
        ({"raised": "KeyboardInterrupt"}, "interrupted", "cancelled"),
        ({"raised": "MemoryError"}, "raised MemoryError", "raised MemoryError"),
        ({"verdicts": {"a": "wrong", "b": "faster"}}, "", "1 wrong, 1 faster"),
    ],
)
def test_a_partial_or_wrong_run_has_no_figure_and_says_why(made, ended, status):
    row = listed(stored_race("race", {"a": 2.0, "b": 1.0}, **{"verdicts": {"b": "faster"}} | made))
    assert (row["ended"], row["status"], math.isnan(row["time_s"])) == (ended, status, True)
    assert len(perflab.runs(search=status.split()[-1])) == 1


def test_a_faster_rewrite_with_another_answer_is_not_listed_as_faster():
    assert listed(perflab.compare({"a": lambda: sum(range(9999)), "b": lambda: 1}, 0.05))["status"] == "1 other value"


def test_a_crash_is_counted_however_far_down_and_another_variants_figure_is_named():
    times = {f"v{number}": 1.0 for number in range(20)} | {"v0": math.nan, "v19": math.nan}
    row = listed(stored_race("race", times, verdicts={"v0": "failed", "v19": "failed"}))
    assert row[["status", "figure_of"]].tolist() == ["2 failed, 18 same", "v1"]


def test_no_result_is_opened_twice_and_a_deleted_one_leaves_the_index(monkeypatch):
    kept, gone = stored_race("kept", 1.0), stored_race("gone", {"a private name": 1.0})
    first = perflab.runs()
    history.__init__()
    stored_race("later", 1.0)
    monkeypatch.setattr(Database, "load", lambda *_, **__: pytest.fail("It was opened again."))
    pd.testing.assert_frame_equal(perflab.runs()[:2], first)
    perflab.delete([gone.id, "later"])
    with contextlib.closing(sqlite3.connect(INDEX)) as link:
        (table,) = link.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchone()
        assert link.execute(f"SELECT id FROM {table}").fetchall() == [(kept.id,)]


@pytest.mark.parametrize("harm", ["deleted", "overwritten", "cut short", "a folder"])
def test_the_listing_does_not_depend_on_the_index(harm):
    for number in range(3):
        stored_race(f"race {number}", 1.0 + number)
    whole, content = perflab.runs(), INDEX.read_bytes()
    INDEX.unlink()
    if harm == "a folder":
        INDEX.mkdir()
    elif harm != "deleted":
        INDEX.write_bytes(b"x" * 9999 if harm == "overwritten" else content[: len(content) // 2])
    for _ in range(2):
        pd.testing.assert_frame_equal(perflab.runs(), whole)
    assert harm == "a folder" or INDEX.read_bytes().count(b'[["default"') == 3


def test_a_damaged_result_is_marked_and_the_others_are_listed():
    damaged, _ = stored_race("damaged", 1.0), stored_race("sound", 2.0)
    with contextlib.closing(sqlite3.connect(".perflab/results.sqlite")) as link, link:
        link.execute("UPDATE tables SET parquet = x'00' WHERE result = ?", [damaged.id])
    INDEX.unlink()
    assert perflab.runs()[["status", "time_s"]].fillna(0).values.tolist() == [["damaged", 0], ["", 2]]
