from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest

import perflab
from perflab import Result
from perflab.store.database import Database
from perflab.store.history import history
from tests.support.clicking import click, control, controls, error_in, fill, in_sight, markup_of, text_of, turn_to
from tests.support.made_up import stored_race

HOSTILE = "<img src=x onerror=alert(1)> $\\bad$ 推理"


def stored(name, seconds=1.0, hours_ago=0.0, kind="note"):
    frame = pd.DataFrame({"variant": [HOSTILE], "median_s": [seconds]})
    result = Result(kind, name, {"main": frame}, created=datetime.now(UTC) - timedelta(hours=hours_ago))
    history.add(result)
    return result


def test_searching_filtering_and_paging_keep_the_ticks():
    for number in range(25):
        stored(f"result {number:02}", hours_ago=2 * number + 0.5, kind="odd" if number % 2 else "even")
    view = perflab.dashboard(view="history")
    widgets = len(list(in_sight(view)))
    fill(view, "result 00", True)
    click(view, "Next")
    assert "11 to 20 of 25" in text_of(view)
    assert len(list(in_sight(view))) == widgets
    assert not control(view, "result 10").value
    fill(view, "result 11", True)
    assert "2 picked, 1 of them not on this page" in text_of(view)
    fill(view, "Kind", "odd")
    fill(view, "Made", 24)
    fill(view, "Search", "RESULT 11")
    assert list(view.frame["name"]) == ["result 11"]
    assert list(view.picked["name"]) == ["result 11", "result 00"]
    assert control(view, "result 11").value
    fill(view, "Search", "nothing")
    assert "No results match" in text_of(view)


def test_renaming_and_annotating():
    result = stored("old")
    view = perflab.dashboard(result, "history")
    fill(view, "Search", "")
    click(view, "Rename or annotate")
    fill(view, "Name", " ")
    click(view, "Save")
    assert "can't be empty" in error_in(view)
    fill(view, "Name", HOSTILE)
    fill(view, "Notes", "<script>\nsecond line")
    click(view, "Save")
    assert perflab.runs()[["name", "notes"]].values.tolist() == [[HOSTILE, "<script>\nsecond line"]]
    click(view, "Open")
    assert "Notes: <script> second line" in text_of(view)
    for markup in (markup_of(view), view._repr_mimebundle_()["text/html"]):
        assert "&lt;img src=x" in markup
        assert "<img" not in markup
        assert "<script" not in markup


def test_delete_asks_first_and_a_change_of_mind_withdraws_the_question():
    for name in "abc":
        stored(name)
    view = perflab.dashboard(view="history")
    assert control(view, "Delete").disabled
    fill(view, "a", True)
    click(view, "Delete")
    assert "Delete 'a'" in text_of(view)
    click(view, "Keep")
    click(view, "Delete")
    late = control(view, "Delete for good")
    fill(view, "b", True)
    late.click()
    assert len(perflab.runs()) == 3
    click(view, "Delete")
    click(view, "Delete for good")
    assert list(perflab.runs()["name"]) == list(view.frame["name"]) == ["c"]
    assert "Deleted 2 results" in text_of(view)


@pytest.mark.filterwarnings("error")
def test_a_trend_follows_one_name_and_kind():
    for seconds, hours in ((0.002, 30), (0.004, 20), (0.003, 10)):
        result = stored("nightly", seconds, hours)
    stored("nightly", 9, kind="other")
    view = perflab.dashboard(result, "history")
    click(view, "Trend")
    assert not error_in(view)
    assert list(view.trend["value_s"]) == [0.002, 0.004, 0.003]
    assert "3 2.00 ms 3.00 ms +50.0% 2.00 ms 4.00 ms" in text_of(view)
    assert "data:image/png" in markup_of(view)


def test_diff_and_export_in_the_bench():
    bench = perflab.dashboard()
    before, after = (perflab.profile(lambda: sorted(range(99)), "calls", name=name) for name in ("before", "after"))
    stored("note")
    turn_to(bench, "History")
    for name in ("after", "note"):
        fill(bench, name, True)
    click(bench, "Diff")
    assert "needs two results of one kind" in error_in(bench)
    fill(bench, "note", False)
    fill(bench, "before", True)
    click(bench, "Diff")
    made = bench.history.result
    assert (made.meta["a"]["id"], made.meta["b"]["id"]) == (before.id, after.id)
    assert "diff: before → after" in repr(bench)

    click(bench, "Export")
    assert list(bench.frame["id"]) == [made.id, before.id, after.id]
    fill(bench, "Format", ".md")
    fill(bench, "Title", "The title")
    fill(bench, "Notes", "The notes")
    Path("report.md").write_text("mine")
    click(bench, "Write the file")
    assert Path("report.md").read_text() == "mine"
    click(bench, "Replace")
    assert "Wrote 3 results to report.md" in text_of(bench)
    assert all(part in Path("report.md").read_text("utf-8") for part in ("The title", "The notes", made.id))
    fill(bench, "File", "report.doc")
    click(bench, "Write the file")
    assert ".html" in error_in(bench)

    turn_to(bench, "History")
    fill(bench, "before", False)
    click(bench, "Open")
    first = bench.explore.explorer
    assert first.result.id == after.id
    assert controls(bench, "sorted")
    fill(bench, "Result", before.id)
    assert bench.explore.result.id == before.id
    assert first.comm is None


def test_export_alone_writes_its_result_even_if_that_is_not_stored():
    assert "nothing to export" in error_in(clicked(perflab.dashboard(view="export")))
    result = stored("gone")
    perflab.delete(result)
    view = perflab.dashboard(result, "export")
    fill(view, "File", "out/table.CSV")
    assert control(view, "Format").value == ".csv"
    assert not error_in(clicked(view))
    assert list(pd.read_csv("out/table.CSV")["median_s"]) == [1.0]


def test_a_click_that_crossed_with_another_choice_writes_over_nothing():
    first, second = stored("first"), stored("second")
    view = perflab.dashboard(first, "export")
    for name in ("one.csv", "two.csv"):
        Path(name).write_text("mine")
    fill(view, "File", "one.csv")
    replace = control(clicked(view), "Replace")
    fill(view, "File", "two.csv")
    replace.click()
    assert Path("two.csv").read_text() == "mine"

    view = perflab.dashboard(first, "history")
    fill(view, "Search", "")
    click(view, "Rename or annotate")
    save = control(view, "Save")
    fill(view, "first", False)
    fill(view, "second", True)
    save.click()
    assert perflab.load(second.id).name == "second"


def test_advice_on_a_font_is_shown_in_the_view():
    view = perflab.dashboard(stored("\U0010fffd\U00016fe4"), "export")
    fill(view, "File", "v1.5")
    fill(view, "Format", ".pdf")
    assert "v1.5.pdf" in text_of(clicked(view))
    assert "No installed font has" in text_of(view)


def clicked(view):
    click(view, "Write the file")
    return view


def test_a_damaged_store_is_named_in_the_view():
    stored("result")
    Path(".perflab/results.sqlite").write_bytes(b"x" * 999)
    bench = perflab.dashboard()
    turn_to(bench, "History")
    assert "not a database" in error_in(bench)
    assert "not a database" in repr(bench)


def test_a_store_without_an_index_opens_only_a_page_of_results_until_it_is_searched(monkeypatch):
    for number in range(30):
        stored_race(f"race {number}", {f"variant{number:02}": 1.0})
    Path(".perflab/index.sqlite").unlink()
    opened, load = [], Database.load
    monkeypatch.setattr(Database, "load", lambda self, id, lazily: opened.append(id) or load(self, id, lazily))
    view = perflab.dashboard(view="history")
    assert (len(opened), text_of(view).count("onnxruntime")) == (10, 10)
    fill(view, "Search", "variant03")
    assert (len(opened), "race 3 " in text_of(view), "1 result." in text_of(view)) == (30, True, True)


def test_a_click_on_a_title_sorts_every_page():
    for number in range(12):
        stored_race(f"race {number + 1}", (5 * number % 12 + 1) / 1000, f"{number + 1}x8", hours_ago=number)
    stored_race("cut", 1e-6, "", hours_ago=20, ended="interrupt")
    view = perflab.dashboard(view="history")
    fill(view, "race 3", True)
    click(view, "figure")
    assert list(view.frame["time_s"][:12]) == [number / 1000 for number in range(1, 13)]
    click(view, "figure ▲")
    assert list(view.frame["name"].iloc[[0, -1]]) == ["race 8", "cut"]
    assert text_of(view).index("12.0 ms") < text_of(view).index("11.0 ms")
    click(view, "Next")
    assert "1.00 µs partial cancelled" in text_of(view)
    click(view, "shape")
    assert list(view.frame["shape"]) == [*(f"{number}x8" for number in range(1, 13)), ""]
    assert control(view, "race 3").value
    click(view, "made")
    assert view.frame["created"].is_monotonic_decreasing


def test_the_export_tab_follows_the_ticks_and_keeps_a_choice_until_they_change():
    first, second, third = (stored(name) for name in "abc")
    bench = perflab.dashboard()
    turn_to(bench, "Export")
    assert len(bench.frame) == 3
    turn_to(bench, "History")
    fill(bench, "b", True)
    turn_to(bench, "Export")
    assert list(bench.frame["id"]) == [second.id]
    fill(bench, "Results", "all from this kernel")
    turn_to(bench, "History")
    turn_to(bench, "Export")
    assert len(bench.frame) == 3
    turn_to(bench, "History")
    fill(bench, "c", True)
    turn_to(bench, "Export")
    fill(bench, "File", "ticked.json")
    clicked(bench)
    assert [each.id for each in perflab.load("ticked.json")] == [second.id, third.id]

    # With the ticked ones gone, the next choice in the menu must not be written in their place.
    perflab.delete([second, third])
    turn_to(bench, "History")
    fill(bench, "a", True)
    turn_to(bench, "Export")
    stored("d")
    perflab.delete(first)
    fill(bench, "File", "other.json")
    assert error_in(clicked(bench))
    assert not Path("other.json").exists()
