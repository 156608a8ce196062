import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import perflab
from perflab import PerflabError, Result
from tests.support.results import NAMES, of_every_kind


@pytest.fixture
def odd():
    frame = pd.DataFrame(
        {
            "text": [*NAMES[3:], "nan", None],
            "float": [math.nan, math.inf, -math.inf, 0.1 + 0.2],
            "single": np.array([1.1, 0, 5e-40, math.nan], "float32"),
            "whole": [2**63 - 1, -1, 0, 1],
            "unsigned": np.array([2**64 - 1, 0, 1, 2], "uint64"),
            "count": pd.array([2**62 + 1, None, 3, 4], "Int64"),
            "flag": [True, False, True, False],
            "maybe": pd.array([True, None, False, True], "boolean"),
            "kind": pd.Categorical(["b", None, "a", "b"], ["b", "a", "unused"], ordered=True),
            "when": pd.to_datetime(["2026-01-02T03:04:05.678901Z", None, None, None]),
            "nothing": [None] * 4,
            "lists": [[1.0, math.inf], [], None, [2.0]],
        }
    )
    meta = {"limit": math.inf, "deep": {"list": [-math.inf, None, "inf"], "traceEvents": 1}}
    return Result("odd", "推理", {"main": frame, "empty": frame[:0], "bare": pd.DataFrame()}, meta, ["Look\nhere."])


def assert_same(back, result):
    for part in ("id", "name", "kind", "created", "findings"):
        assert getattr(back, part) == getattr(result, part)
    assert json.dumps(back.meta) == json.dumps(result.meta)
    assert list(back.tables) == list(result.tables)
    for name, table in result.tables.items():
        pd.testing.assert_frame_equal(back.tables[name], table, check_exact=True)


def test_results_of_every_kind_come_back_whole_and_are_stored():
    results = list(of_every_kind().values())
    back = perflab.load(perflab.export("all.json", results))
    for loaded, result in zip(back, results, strict=True):
        assert_same(loaded, result)
        assert repr(result) in repr(back)
    assert list(perflab.runs()["id"].sort_values()) == sorted(result.id for result in results)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_every_type_comes_back_from_strict_json_however_it_was_saved_again(odd, encoding):
    text = odd.export("odd.json").read_text("utf-8")
    assert json.loads(text, parse_constant=pytest.fail)["version"] == 1
    Path("again é.JSON").write_text(text, encoding, newline="\r\n")
    assert_same(perflab.load("again é.JSON"), odd)


def test_a_file_of_format_1_is_read_for_ever():
    Path("old.json").write_text(
        """{"format": "perflab results", "version": 1, "results": [{"id": "0123456789ab", "name": "n", "kind": "k",
        "created": "2026-12-25T10:00:00+00:00", "findings": [], "meta": {"x": {"$float": "inf"}}, "tables":
        [{"name": "t", "columns": [{"name": "time_s", "type": "float64", "values": [1.5, null, "-inf"]}]}]}]}"""
    )
    old = perflab.load("old.json")
    assert (old.meta, str(list(old.frame["time_s"]))) == ({"x": math.inf}, "[1.5, nan, -inf]")


def test_a_result_is_stored_once_unless_it_is_given_a_new_name():
    race = perflab.time(int, 0.01)
    assert perflab.load(race.export("r.json.gz")).id == race.id
    assert perflab.load("r.json.gz", name="copy").id != race.id
    assert sorted(perflab.runs()["name"]) == ["copy", "int"]


def test_one_of_several_must_be_picked_by_name():
    kinds = of_every_kind()
    perflab.export("two.json", [kinds["profile"], kinds["compare"]])
    assert perflab.load("two.json", name="race").id == kinds["compare"].id
    with pytest.raises(PerflabError, match=r"They are: '<script>' \(profile, \w{12}\), 'race'"):
        perflab.load("two.json", name="rice")
    with pytest.raises(PerflabError, match=r"two\.json holds 2 results"):
        perflab.diff("two.json", "two.json")
    assert perflab.diff(kinds["profile"].export("one.json"), "one.json").meta["of"] == "profile"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "has format 2, and this perflab reads up to 1. Upgrade"),
        ('"version": 1', '"version": "1"', "no version"),
        ('"findings"', '"findings" oops', r"damaged.*line \d+"),
        ('"kind": "odd",', "", "missing required field `kind`"),
        ("[true,false,true,false]", "[true]", "differ in length"),
        ('"type":"int64"', '"type":"huge"', "damaged.*huge"),
        ('"inf","-inf"', '"many","-inf"', "damaged.*many"),
        pytest.param('"meta": {', '"meta": {"x":' + "[" * 100_000, "damaged", id="deep"),
    ],
)
def test_a_newer_or_damaged_file_is_refused_and_stores_nothing(odd, old, new, message):
    path = odd.export("odd.json")
    path.write_text(path.read_text("utf-8").replace(old, new, 1), "utf-8")
    with pytest.raises(PerflabError, match=message):
        perflab.load(path)
    assert perflab.runs().empty


def test_a_file_opens_though_the_store_is_damaged(odd):
    Path(".perflab").mkdir()
    Path(".perflab/results.sqlite").write_text("not a database")
    with pytest.warns(perflab.PerflabWarning):
        assert_same(perflab.load(str(odd.export("odd.json"))), odd)
