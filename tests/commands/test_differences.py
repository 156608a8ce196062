"""`diff` and `check` on stored figures."""

import copy
import math

import pandas as pd
import pytest

import perflab
from perflab import PerflabError, Result
from perflab.cli import main
from tests.support.models import saved

MACHINE = {"system": "Linux", "architecture": "x86_64", "processor": "A", "cores": 2, "memory_bytes": 8e9}


def race(times, spread=0.01, kind="compare", verdict="baseline", **meta):
    rows = [(name, time, time * (1 - spread), time * (1 + spread), verdict) for name, time in times.items()]
    frame = pd.DataFrame(rows, columns=["variant", "median_s", "median_low_s", "median_high_s", "verdict"])
    return Result(
        kind, "race", {"summary": frame}, {"machine": MACHINE, "versions": {"numpy": "2"}, "options": {}} | meta
    )


def test_races_are_matched_by_name_and_claim_no_pairing():
    before = race({"same": 1, "drifted": 1, "slow": 1, "quick": 1, "gone": 1})
    result = perflab.diff(before, race({"same": 1, "drifted": 1.07, "slow": 1.5, "quick": 0.5, "new": 1}))
    verdicts = dict(result.frame[["variant", "verdict"]].to_numpy())
    assert verdicts == {
        "same": "same",
        "drifted": "same",
        "slow": "slower",
        "quick": "faster",
        "new": "new",
        "gone": "gone",
    }
    assert result.meta["paired"] is False
    assert "not in turns" in result.findings[0]
    assert "'slow' now takes 50% more time. 'quick' is now 2.0 times as fast." in " ".join(repr(result).split())
    assert len(result.plot().axes[0].get_yticklabels()) == 6


def test_wide_intervals_leave_a_change_unclear_and_lone_rows_are_a_pair():
    frame = perflab.diff(race({"f": 1}, 0.3), race({"g": 1.3}, 0.3)).frame
    assert frame[["variant", "ratio", "verdict"]].to_numpy().tolist() == [["f → g", 1.3, "unclear"]]


def test_other_machines_and_versions_get_a_warning():
    other = race({"f": 1}, machine=MACHINE | {"cores": 8, "memory_bytes": 16e9}, versions={"numpy": "3", "torch": "2"})
    assert perflab.diff(race({"f": 1}), other).findings[:2] == [
        "Warning: the machines differ (cores 2 → 8; memory 8.00 GB → 16.0 GB), which alone may explain a change.",
        "Warning: the versions differ (numpy 2 → 3).",
    ]


def test_plain_tables_show_what_changed():
    before, after = (
        Result("convert", "c", {"stages": pd.DataFrame({"stage": names, "seconds": seconds})})
        for names, seconds in [(["a", "b", "c"], [1.0, 1, 1]), (["a", "b", "d"], [1.0, 4, 2])]
    )
    result = perflab.diff(before, after)
    assert result.frame[["stage", "change_s", "status"]].to_numpy().tolist() == [
        ["b", 3, "changed"],
        ["d", 2, "new"],
        ["c", -1, "gone"],
        ["a", 0, "equal"],
    ]
    assert "runs vary" in result.findings[0]
    assert "Of 4 rows: 1 changed" in repr(result)


def test_any_kind_can_be_compared_even_a_diff():
    first = perflab.doctor()
    second = copy.deepcopy(first)
    second.frame.loc[0, "status"] = "fail"
    result = perflab.diff(first, second)
    assert result.frame.iloc[0][["status_after", "status"]].tolist() == ["fail", "changed"]
    assert set(perflab.diff(result, result).frame["status"]) == {"equal"}


@pytest.mark.parametrize(
    ("new", "threshold", "passed"),
    [
        (race({"f": 1.5}), 0.05, False),
        (race({"f": 1.5}), "60%", True),
        (race({"f": 1.08}), 0.01, True),
        (race({"f": 1.5}, spread=0.4), 0.05, True),
        (race({"f": 0.5}), 0.05, True),
        (race({"f": 0.5}, verdict="wrong"), 0.05, False),
        (race({"f": 9}, machine=MACHINE | {"processor": "B"}), 0.05, True),
    ],
    ids=["regression", "within", "drift", "unclear", "faster", "wrong", "other hardware"],
)
def test_only_a_regression_or_a_fault_fails(new, threshold, passed, capsys):
    race({"f": 1}).export("old.json")
    new.export("new.json")
    assert main(["check", "new.json", "old.json", "--threshold", str(threshold)]) == (not passed)
    assert ("Passed." if passed else "Failed.") in capsys.readouterr().out
    assert perflab.last().frame[["paired", "passed"]].to_numpy().tolist() == [[False, passed]]


def test_what_failed_before_too_is_no_regression():
    broken = race({"f": math.nan}, verdict="failed")
    assert not perflab.check(broken, race({"f": 1})).meta["passed"]
    partly = race({"f": 1, "g": math.nan})
    partly.frame.loc[1, "verdict"] = "failed"
    result = perflab.check(partly, partly)
    assert (result.meta["passed"], result.findings[0][:20]) == (True, "1 row went unchecked")
    assert not perflab.check(broken, broken).meta["passed"]


def test_a_sweeps_row_from_other_hardware_is_unclear():
    def sweep(time, hosts):
        result = race({"a": time, "b": time}, kind="sweep")
        result.frame["host"] = list(hosts)
        result.tables["hosts"] = pd.DataFrame([MACHINE | {"host": each, "processor": each} for each in hosts])
        return result

    assert perflab.check(sweep(2, "xy"), sweep(1, "xx")).frame["passed"].tolist() == [False, True]
    assert "the hosts differ" in perflab.diff(sweep(1, "xx"), sweep(2, "xy")).findings[0]


def test_tunings_are_compared_by_their_goal():
    def tuning(tail, concurrency=1, tens=3):
        result = race({"f": 1}, kind="tune", options={"goal": "p95", "concurrency": concurrency})
        rows = [
            ("f", process_run, False, time + process_run / 100)
            for process_run in range(4)
            for time in ([1] * 8 + [tail] * 2) * tens
        ]
        result.tables["samples"] = pd.DataFrame(rows, columns=["variant", "heat", "warmup", "time_s"])
        return result

    assert perflab.diff(tuning(2), tuning(4)).frame["verdict"].tolist() == ["slower"]
    few = perflab.diff(tuning(2, tens=1), tuning(1))
    assert few.frame["verdict"].tolist() == ["unclear"]
    assert "too few calls for an interval on its p95: 40, and it takes 77" in few.findings[1]
    with pytest.raises(PerflabError, match="different goals"):
        perflab.diff(tuning(2), tuning(2, concurrency=4))


def test_what_cannot_be_checked_is_an_error():
    for new, old, threshold, message in [
        (race({"a": 1, "b": 1}), race({"c": 1, "d": 1}), 0.05, "no row in common"),
        (race({"a": 1}), race({"a": 1}, kind="time"), 0.05, "of one kind"),
        (race({"a": 1}), race({"a": 1}, kind="doctor"), 0.05, "there is `diff`"),
        (race({"a": 1}), race({"a": 1}), "2kB", "is a share"),
        (race({"a": 1}), race({"a": 1}), 5, "would be 500%"),
        (race({"a": 1}, ended="interrupt"), race({"a": 1}), 0.05, "was interrupted"),
        (race({"a": 1}), race({"a": 1}), "some", "positive number"),
    ]:
        with pytest.raises(PerflabError, match=message):
            perflab.check(new, old, threshold)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"shapes": {"x": (9, 4)}}, "the shapes (2x4 → 9x4)"), ({"threads": 1}, "the setting 'threads' (default → 1)")],
)
def test_other_shapes_or_settings_give_no_gain(change, cause):
    file = saved("m (float[N,4] x) => (float[N,4] y) { y = Relu(x) }")
    before, after = (perflab.run(file, **{"shapes": {"x": (2, 4)}, "budget": 0.01} | each) for each in ({}, change))
    result = perflab.diff(before, after)
    assert (result.frame["verdict"].tolist(), result.frame["ratio"].count()) == (["not comparable"], 0)
    assert f"No gain or loss is given, since these differ in {cause}." in " ".join(repr(result).split())
    assert perflab.diff(before, before).frame["ratio"].tolist() == [1]


def test_another_machine_gives_no_gain():
    result = perflab.diff(race({"f": 1}), race({"f": 0.1}, machine=MACHINE | {"cores": 8}))
    assert result.meta["unlike"] == ["the machine (cores 2 → 8)"]
    assert "as fast" not in repr(result)
