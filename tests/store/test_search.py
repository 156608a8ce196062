"""Searching, renaming, notes and trends."""

import os
from datetime import UTC, datetime, timedelta, timezone

import pandas as pd
import pytest

import perflab
from perflab import PerflabError, PerflabWarning, Result
from perflab.commands.dashboard.trend import trend_frame
from perflab.store.entries import Query
from perflab.store.history import history

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


def stored(name, kind="note", frame=None, created=None, **meta):
    result = Result(kind, name, {"main": pd.DataFrame(frame or {"n": [1]})}, meta)
    result.created = created or result.created
    history.add(result)
    return result


@pytest.fixture(params=["on disk", "in memory"])
def either_store(request, tmp_path, monkeypatch):
    """What could not be saved is searched by other code, which must agree."""
    if request.param == "in memory":
        (tmp_path / "file").touch()
        monkeypatch.setenv("PERFLAB_HOME", str(tmp_path / "file"))
        with pytest.warns(PerflabWarning):
            perflab.delete(stored("first"))


def test_every_word_must_be_found_in_any_letter_case(either_store):
    stored("ÉCOLE 推理", model="bert.onnx")
    stored("50%_x", "other", notes="On the Straße")
    last = stored("500 x'; --")

    def found(search, **more):
        return list(perflab.runs(search=search, **more)["name"])

    assert found("école") == found("推理 BERT") == ["ÉCOLE 推理"]
    assert found("%_") == found("STRASSE") == found("50", kind="other") == ["50%_x"]
    assert found("';") == found(last.id[:8]) == [last.name]
    assert found("école 50") == found(os.fsdecode(b"\xff")) == []
    assert found("50") == ["50%_x", last.name]


def test_the_order_is_that_of_the_clock_whatever_the_zone(either_store):
    stored("noon", created=NOON)
    stored("eleven", created=datetime(2026, 1, 1, 20, tzinfo=timezone(timedelta(hours=9))))
    stored("just after", created=NOON + timedelta(microseconds=1))
    assert list(perflab.runs()["name"]) == ["eleven", "noon", "just after"]
    assert [each.name for each in history.newest(Query(since=NOON))] == ["just after", "noon"]
    assert [each.name for each in history.newest(Query(), 1)] == ["just after"]


def test_a_new_name_and_notes_last_and_are_searched(either_store):
    result, other = stored("old"), stored("other")
    perflab.annotate(result, "first line\nsecond", name=" new ")
    assert (result.name, result.meta["notes"]) == ("new", "first line\nsecond")
    assert perflab.load("new").meta["notes"] == "first line\nsecond"
    assert list(perflab.runs(search="second new")["id"]) == [result.id]
    assert perflab.runs(search="old").empty
    assert perflab.annotate("new", name="newer").meta["notes"] == "first line\nsecond"
    assert "notes" not in perflab.annotate("newer", "").meta
    perflab.annotate(other.id[:6], name="latest")
    assert perflab.last().name == "latest"


def test_annotating_never_guesses_and_refuses_what_is_no_name():
    first, _ = stored("twin"), stored("twin")
    for arguments, cause in [
        ({"result": "twin", "notes": "which?"}, "2 results are called"),
        ({"result": first}, "needs notes or a new name"),
        ({"result": first, "name": " "}, "can't be empty"),
        ({"result": first, "notes": "x" * 100_001}, "limit of 100,000"),
        ({"result": [first], "notes": "x"}, "one Result"),
    ]:
        with pytest.raises(PerflabError, match=cause):
            perflab.annotate(**arguments)
    assert perflab.runs()[["name", "notes"]].values.tolist() == [["twin", ""]] * 2


def test_a_trend_has_each_variant_of_each_result():
    for median in (2.0, 3.0):
        stored("race", "run", {"variant": ["a", "failed"], "median_s": [median, None], "median_low_s": [1.0, None]})
    stored("library", "size", {"file_bytes": [10, 5]})
    times = trend_frame(history.listed(history.entries("race")))
    assert times[["label", "value_s", "low_s"]].values.tolist() == [["a", 2.0, 1.0], ["a", 3.0, 1.0]]
    assert list(trend_frame(history.listed(history.entries("library")))["value_bytes"]) == [15]
    assert list(trend_frame([])) == list(times)
