import re
from pathlib import Path

import pandas as pd
import pytest

import perflab
from perflab import PerflabError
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
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert str(Path.home()) not in re.sub(r"base64,[^\"]*", "", page)


def test_markdown_keeps_names_as_text(race):
    rows = [line for line in race.export("r.md").read_text("utf-8").splitlines() if line.startswith("|")]
    assert rows[2].startswith(r"| &lt;b&gt;a\|b&lt;/b&gt; |")
    assert rows[4].startswith(r"| 推理 \*x\* |")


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
    [(["r.docx"], r"End it in \.html"), (["r.html", []], "no results"), (["r.html", "rac"], "Did you mean 'race'")],
)
def test_a_bad_export_is_named_and_writes_nothing(race, arguments, message):
    with pytest.raises(PerflabError, match=message):
        perflab.export(*arguments)
    assert not Path(arguments[0]).exists()
