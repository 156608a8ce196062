"""What the first release stored must open in every later one. The files in format-1/ are never made again.

`python -m tests.support.every_kind FOLDER` writes such files, for a later format.
"""

import gzip
from pathlib import Path

import pandas as pd
import pytest

import perflab
from perflab.commands import NAMES
from perflab.store.history import history
from tests.support import every_kind
from tests.support.every_kind import FIRST_FORMAT, stored_results

NO_RESULT = {"summary", "view", "callers", "callees", "runs", "load", "last", "annotate", "delete", "dashboard"}
NO_RESULT |= {"export", "example"}


@pytest.fixture
def stored():
    return stored_results()


def test_the_store_and_the_export_hold_the_same_results_of_every_kind(stored, monkeypatch):
    assert {result.kind for result in stored} == set(NAMES) - NO_RESULT - {"cache", "generate", "layers", "quantize"}
    monkeypatch.setenv("PERFLAB_HOME", "another")
    exported = perflab.load(FIRST_FORMAT / "results.json.gz")
    assert len(exported) == len(stored) == 26
    for one, other in zip(stored, exported, strict=True):
        for part in ("id", "name", "kind", "created", "meta", "findings"):
            assert getattr(one, part) == getattr(other, part)
        assert list(one.tables) == list(other.tables)
        for name, table in one.tables.items():
            pd.testing.assert_frame_equal(table, other.tables[name], check_exact=True)


def test_known_values_are_there(stored):
    race = perflab.load("baseline")
    assert (race.meta["notes"], list(race.frame["variant"])) == ("Notes, with an é.", ["default", "plain"])
    assert list(perflab.runs(search="é.")["id"]) == [race.id]
    assert perflab.load("new.whl").frame["file_bytes"].tolist() == [594]


def test_they_can_be_shown_and_compared_and_the_store_takes_more(stored):
    for result in stored:
        assert result.id in repr(result)
        assert result.id in result._repr_html_()
        assert perflab.diff(result, result).meta["of"] == result.kind
    assert len(perflab.runs()) == 2 * len(stored)


def test_they_are_listed_and_found_by_shape_engine_variant_and_pass(stored):
    runs = perflab.runs().set_index("id")
    race, ops = perflab.load("baseline"), next(each for each in stored if each.kind == "ops")
    assert runs.loc[race.id, ["shape", "engine", "figure_of"]].tolist() == ["1x2x3", "onnxruntime", "default"]
    assert runs.loc[ops.id, "time_s"] == ops.tables["variants"]["unprofiled_s"][0]
    assert "damaged" not in set(runs["status"])
    assert list(perflab.runs(search="plain 1x2x3")["id"]) == [race.id]
    assert list(perflab.runs(search="eliminateidentity", kind="ablate")["kind"]) == ["ablate"]
    profiles = runs[runs["kind"] == "profile"].set_index("name")
    assert list(profiles.index[profiles["time_s"].notna()]) == ["sample"]


def test_reading_changes_nothing(stored):
    assert Path(".perflab/results.sqlite").read_bytes() == gzip.decompress(
        (FIRST_FORMAT / "results.sqlite.gz").read_bytes()
    )


@pytest.mark.system
@pytest.mark.parametrize("ending", ["html", "md", "pdf", "tex", "xlsx", "csv", "parquet"])
def test_they_can_be_exported(stored, ending):
    assert perflab.export(f"all.{ending}", stored).stat().st_size > 10_000


@pytest.mark.system
def test_every_table_and_column_of_then_is_still_made(stored):
    history.__init__()
    every_kind.make()
    kinds = {each.kind for each in stored}
    for then, now in zip(stored, [each for each in history.made_here() if each.kind in kinds], strict=True):
        assert then.kind == now.kind
        assert then.meta.keys() <= now.meta.keys()
        for name, table in then.tables.items():
            assert set(table) <= set(now.tables[name]), (then.kind, name)
