"""Each format is read back with a reader that knows nothing of perflab."""

import html
import math
import re
import warnings
from pathlib import Path
from urllib.parse import unquote

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import perflab
from perflab import PerflabWarning, Result
from perflab.render.views import view_of
from perflab.reports.formats import workbook
from perflab.reports.formats.markdown import escape, prose
from perflab.reports.outline import Outline
from tests.support.documents import MARKDOWN, READERS
from tests.support.results import NAMES, of_every_kind, pdf_text, with_details

TITLE, NOTES = "<b>Title</b> & co", "1. *First* note\n\n=second"


@pytest.mark.filterwarnings("ignore:No installed font")
@pytest.mark.parametrize("ending", [".html", ".md", ".pdf"])
def test_a_report_has_conclusions_then_results_then_how_to_repeat_them(ending):
    results = [of_every_kind()[kind] for kind in ("compare", "profile", "run")]
    text = "".join(READERS[ending](perflab.export(f"r{ending}", results, title=TITLE, notes=NOTES)).split())
    # A format may set what stands between backticks as code.
    text = text.replace("`", "")
    meta, place = results[2].meta, 0
    expected = [TITLE, "Conclusion", *(view_of(each).lead for each in results), NOTES, "median", *NAMES, "self time"]
    expected += ["To repeat this", meta["machine"]["processor"], f"onnxruntime {meta['versions']['onnxruntime']}"]
    for part in [*expected, *(each.meta["command"] for each in results)]:
        place = text.find("".join(part.replace("`", "").split()), place)
        assert place >= 0, part


def test_markdown_has_its_pictures_beside_it_and_no_markup_from_names():
    results = [of_every_kind()[kind] for kind in ("compare", "trace")]
    page = MARKDOWN.render(perflab.export("out/my (1) é.md", results).read_text("utf-8"))
    pictures = [Path("out", unquote(link)) for link in re.findall(r'<img src="([^"]*)', page)]
    assert sorted(pictures) == sorted(Path("out").glob("*.png"))
    assert [picture.read_bytes()[:4] for picture in pictures] == [b"\x89PNG"] * 3
    assert all(f"<td>{html.escape(name)}</td>" in page for name in NAMES)


@given(st.lists(st.sampled_from("\\`*_[]()<>|~&$#!-+=1. a推"), min_size=1).map("".join).filter(str.strip))
def test_any_text_stays_text_in_markdown(text):
    assert MARKDOWN.render(escape(text)) == f"<p>{html.escape(text.strip())}</p>\n"


@given(st.lists(st.sampled_from([*"\\`*_[]<>|&#-1. a", "`a`", "`<b>`"]), min_size=1).map("".join).filter(str.strip))
def test_a_sentence_with_code_in_it_has_no_other_markup(text):
    assert set(re.findall(r"</?(\w+)", MARKDOWN.render(prose(text)))) <= {"p", "code"}


def test_a_workbook_has_a_sheet_for_each_table_with_numbers_as_numbers():
    results = [of_every_kind()[kind] for kind in ("compare", "profile", "trace")]
    summary, *sheets = openpyxl.load_workbook(perflab.export("r.xlsx", results, title="=TITLE()", notes=NOTES))
    cells = [cell for row in summary.values for cell in row]
    assert cells[0] == "=TITLE()"
    assert cells.index(view_of(results[0]).lead) < cells.index("=second") < cells.index("Machine")
    for sheet, table in zip(sheets, (table for each in results for table in each.tables.values()), strict=True):
        head, *rows = sheet.values
        assert list(head) == list(table)
        wanted = [
            None if pd.isna(each) else "inf" if each == math.inf else each for each in table.astype(object).values.flat
        ]
        wanted = [pytest.approx(each, rel=1e-14) if isinstance(each, float) else each for each in wanted]
        assert [cell for row in rows for cell in row] == wanted
    assert not [cell for sheet in (summary, *sheets) for row in sheet for cell in row if cell.data_type == "f"]


def test_a_workbook_keeps_within_excels_limits(monkeypatch):
    monkeypatch.setattr(workbook, "MOST_ROWS", 2)
    table = pd.DataFrame({"text": ["<r>&</r>", "x" * 40_000, "http://a"], "value": [math.inf, math.nan, 1.5]})
    odd = Result("odd", "odd", {"a/b[" + "c" * 40: table, "summary": table[:0], "History": table[:0]})
    book = openpyxl.load_workbook(odd.export("r.xlsx"))
    assert book.sheetnames[1:] == ["a_b_" + "c" * 27, "a_b_" + "c" * 19 + " (2)", "summary (2)", "History (2)"]
    rows = [row for sheet in book.worksheets[1:3] for row in list(sheet.values)[1:]]
    assert rows == [("<r>&</r>", "inf"), ("x" * 32_766 + "…", None), ("http://a", 1.5)]


def test_a_pdf_names_the_font_that_it_lacks_and_keeps_the_text(monkeypatch):
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", list)
    odd = Result("odd", "推理 ไทย é", {"main": pd.DataFrame({"a": [1]})})
    with pytest.warns(PerflabWarning, match=r"U\+0E17.*Noto Sans Thai.*WenQuanYi Micro Hei.*fonts-wqy-microhei"):
        text = pdf_text(odd.export("r.pdf"))
    assert "推理 ไทย é" in text
    assert "Install the font Noto Sans Thai" in text


def test_a_pdf_keeps_a_wide_table_and_a_long_cell_on_its_pages():
    wide = Result("odd", "wide", {"main": pd.DataFrame({f"column{n}": [f"end{n}", f"{n:012}"] for n in range(25)})})
    long = with_details("word " * 3000 + "x" * 500 + " last")
    with warnings.catch_warnings(action="error", category=PerflabWarning):
        text = pdf_text(perflab.export("r.pdf", [wide, long]))
    assert ("end24" in text, text.count("word"), "last" in text) == (True, 3000, True)


def test_results_from_other_machines_or_versions_are_told_apart():
    def made(**versions):
        return Result("odd", "n", {"main": pd.DataFrame()}, {"versions": versions})

    setups = Outline([made(a="1"), made(a="1", b="2"), made(a="3")], "title").setups
    assert [(setup.versions, len(setup.recipes)) for setup in setups] == [("a 1, b 2", 2), ("a 3", 1)]


def test_latex_escapes_names_and_says_what_other_scripts_need():
    text = of_every_kind()["compare"].export("r.tex").read_text("utf-8")
    assert all(name in text for name in (r"\textless{}script\textgreater{} &", r"a\textbar{}b &", r"50\%\_x &"))
    assert text.startswith("% Some characters need LuaLaTeX or XeLaTeX, and the font ")
