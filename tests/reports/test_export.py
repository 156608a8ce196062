import os
import re
import resource
import sys
from pathlib import Path

import pandas as pd
import pytest

import perflab
from perflab import PerflabError, Result
from perflab.core.frames import with_text_columns
from perflab.store.history import history

NAMES = ["<b>a|b</b>", "=1+1", "推理 *x*"]


@pytest.fixture
def race():
    return perflab.compare(dict.fromkeys(NAMES, int), 0.01, name="race")


def test_html_is_one_file_with_every_result_of_this_process(race):
    perflab.profile(lambda: sorted([1]), "calls", name="second")
    page = perflab.export("out/Report.HTML", name="<T>").read_text("utf-8")
    assert page.index("compare: race") < page.index("profile: second")
    assert "<title>&lt;T&gt;</title>" in page
    assert "&lt;b&gt;a|b&lt;/b&gt;" in page
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert str(Path.home()) not in re.sub(r"base64,[^\"]*", "", page)


def test_csv_has_exact_numbers_and_no_formulas(race):
    table = pd.read_csv(race.export("r.csv"))
    assert list(table["variant"]) == [NAMES[0], "'=1+1", NAMES[2]]
    assert list(table["median_s"]) == pytest.approx(list(race.frame["median_s"]), rel=1e-12)


def test_csv_of_several_results_says_whose_each_row_is(race):
    single = perflab.time(int, 0.01)
    assert list(pd.read_csv(perflab.export("r.csv", ["race", single]))["result_id"]) == [race.id] * 3 + [single.id]


def test_earlier_processes_results_are_not_exported_unasked(race):
    history.__init__()
    fresh = perflab.time(int, 0.01)
    assert list(pd.read_csv(perflab.export("r.csv"))["variant"]) == list(fresh.frame["variant"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["r.docx"], r"\.html.*\.md.*\.pdf.*\.tex.*\.xlsx.*\.csv.*\.parquet.*\.json"),
        (["r.html", []], "no results"),
        (["r.html", "rac"], "Did you mean 'race'"),
    ],
)
def test_a_bad_export_is_named_and_writes_nothing(race, arguments, message):
    with pytest.raises(PerflabError, match=message):
        perflab.export(*arguments)
    assert not Path(arguments[0]).exists()


def test_notes_that_are_not_text_are_refused(race):
    with pytest.raises(PerflabError, match="notes must be text, not list"):
        race.export("r.html", notes=["one"])


def test_parquet_is_the_main_table_and_stacks_several(race):
    pd.testing.assert_frame_equal(with_text_columns(pd.read_parquet(race.export("r.parquet"))), race.frame)
    other = Result("odd", "other", {"main": pd.DataFrame({"verdict": [1], "big": [2**62 + 1]})})
    stacked = pd.read_parquet(perflab.export("r.parquet", [race, other]))
    assert list(stacked["result_name"]) == ["race"] * 3 + ["other"]
    assert list(stacked["median_s"][:3]) == list(race.frame["median_s"])
    assert (stacked["verdict"].iloc[-1], stacked["big"].iloc[-1]) == ("1", 2**62 + 1)


@pytest.mark.parametrize(("ending", "library"), [(".pdf", "reportlab"), (".xlsx", "xlsxwriter")])
def test_a_missing_writer_names_its_extra_and_leaves_the_old_file(race, monkeypatch, ending, library):
    monkeypatch.setitem(sys.modules, library, None)
    Path(f"r{ending}").write_text("old")
    with pytest.raises(PerflabError, match=r"pip install .*\[reports\]"):
        race.export(f"r{ending}")
    assert Path(f"r{ending}").read_text() == "old"


def test_markdown_that_cannot_be_written_leaves_no_pictures(race):
    Path("out/r.md").mkdir(parents=True)
    with pytest.raises(PerflabError, match="Can't write"):
        race.export("out/r.md")
    assert os.listdir("out") == ["r.md"]


def test_a_disk_that_fills_up_leaves_the_old_file_whole(race):
    Path("r.json").write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        with pytest.raises(PerflabError, match="Can't write"):
            race.export("r.json")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_text() for path in Path().glob("*.[jt]*")] == ["old"]


def test_an_exported_file_can_be_made_into_a_report_elsewhere(race):
    race.export("r.json")
    perflab.delete(race)
    assert len(pd.read_csv(perflab.export("r.csv", "r.json"))) == len(NAMES)


def test_in_a_shell_a_format_takes_the_latest_of_its_kind_and_a_path_may_name_results():
    profile = perflab.profile(lambda: sorted(range(9)), "calls", name="名" * 100)
    perflab.time(int, 0.01)
    history.__init__()
    assert perflab.export("latest.prof").stat().st_size
    assert perflab.load("名" * 100).id == profile.id
    assert "sorted" in perflab.export("table.csv", profile.export("saved.json")).read_text("utf-8-sig")
