import pandas as pd
import pytest

import perflab
from tests.support.native import object_file, rows

pytestmark = pytest.mark.usefixtures("one_process")


@pytest.fixture
def builds():
    old = object_file("old.o", {"same": 9000, "grows": 3000, "goes": 5000, "tiny": 1, "fades": 4000, "leaps": 2})
    new = object_file("new.o", {"same": 9000, "grows": 3500, "come": 7000, "tiny": 2, "fades": 3, "leaps": 8000})
    return old, new


def test_a_base_gives_added_removed_and_changed_rows_with_both_sizes(builds):
    old, new = builds
    result = perflab.size(new, by="symbol", base=old)
    columns = ["label", "base_file_bytes", "file_bytes", "change_bytes", "status"]
    assert result.frame[columns][:-1].to_numpy().tolist() == [
        ["leaps", 2, 8000, 7998, "changed"],
        ["come", 0, 7000, 7000, "added"],
        ["goes", 5000, 0, -5000, "removed"],
        ["fades", 4000, 3, -3997, "changed"],
        ["grows", 3000, 3500, 500, "changed"],
        ["tiny", 1, 2, 1, "changed"],
    ]
    totals = [new.stat().st_size, old.stat().st_size]
    assert result.frame[["file_bytes", "base_file_bytes"]].sum().tolist() == totals
    assert [result.meta["file_bytes"], result.meta["base_file_bytes"]] == totals
    assert "It grew by 6.50 kB (30%)" in repr(result)


def test_two_lone_files_are_paired_whatever_their_names(builds):
    frame = perflab.size(builds[1], by="file,symbol", base=builds[0]).frame
    assert frame.query("symbol == 'grows'")[["change_bytes", "status"]].to_numpy().tolist() == [[500, "changed"]]


def test_training_code_that_went_shows_as_removed(native):
    result = perflab.size(native / "slim.so", by="symbol", base=native / "x86_64.so")
    removed = set(result.frame.query("status == 'removed'")["label"])
    assert {"phi::AddGradKernel(int const*)", "paddle::primitive::saved"} < removed
    assert len(removed) == 5


def test_a_diff_of_whole_results_is_what_a_base_gives(builds):
    old, new = builds
    for path in builds:
        perflab.size(path, by="section,symbol")
    diff, direct = perflab.diff("old.o", "new.o"), perflab.size(new, by="section,symbol", base=old)
    pd.testing.assert_frame_equal(diff.frame, direct.frame)
    assert not any("Not every row" in finding for finding in diff.findings)


def test_a_diff_claims_no_more_than_the_stored_rows_show(builds):
    old, new = (perflab.size(path, by="symbol", top=4) for path in builds)
    diff = perflab.diff(old, new)
    frame = diff.frame.set_index("label")
    assert frame["status"].to_dict() == {
        "leaps": "grew or added",
        "come": "grew or added",
        "goes": "shrank or removed",
        "fades": "shrank or removed",
        "grows": "changed",
        "[the rest]": "rest",
    }
    exact = rows(perflab.size(builds[1], by="symbol", base=builds[0]), "change_bytes")
    assert all(0 < frame.loc[name, "change_bytes"] / exact[name] <= 1 for name in frame.index[:-1])
    assert frame.loc[["leaps", "come"], "base_file_bytes"].isna().all()
    totals = new.meta["file_bytes"], old.meta["file_bytes"]
    assert frame[["file_bytes", "base_file_bytes", "change_bytes"]].sum().tolist() == [*totals, totals[0] - totals[1]]
    assert "Not every row was stored" in diff.findings[-1]
    assert "not listed" in repr(diff)
    assert diff.plot().axes[0].patches


def test_results_broken_down_differently_are_compared_by_section(builds):
    diff = perflab.diff(perflab.size(builds[0], by="symbol"), perflab.size(builds[1], by="namespace"))
    assert rows(diff, "change_bytes")[".text"] == 6502
    assert "compared by section" in diff.findings[0]


def test_no_change(builds):
    result = perflab.size(builds[0], base=builds[0])
    assert result.frame["change_bytes"].tolist() == [0]
    assert "as before" in repr(result)
    assert "as before" in repr(perflab.diff(result, perflab.size(builds[0])))
