"""Reports in the programs that people open them with."""

import subprocess
import warnings
from pathlib import Path

import pandas as pd
import pytest

import perflab
from perflab import Result
from tests.support.results import NAMES, of_every_kind, pdf_text, with_details

pytestmark = pytest.mark.system
ASCII = "".join(map(chr, range(33, 127)))


def test_the_page_opens_with_no_request_and_no_error_and_prints_everything(browser):
    path = perflab.export("report.html", of_every_kind().values(), title=NAMES[0], notes="<img src=x>").absolute()
    page, requests, complaints = browser.new_page(viewport={"width": 1100, "height": 900}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text) if message.type == "error" else None)
    page.on("pageerror", complaints.append)
    page.goto(path.as_uri())
    assert page.locator("h1").inner_text() == NAMES[0]
    assert all(page.get_by_role("cell", name=name, exact=True).first.is_visible() for name in NAMES)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert len(page.frames) == 5
    assert all(frame.evaluate("typeof DATA") == "object" for frame in page.frames[1:])
    printed = pdf_text(page.pdf())
    page.close()
    assert (requests, complaints) == ([path.as_uri()], [])
    # The first is in a folded table, and the second is the last column of the widest.
    assert all(words in printed for words in ("first call", "memory rate", "To repeat this"))


def typeset(engine, name):
    done = subprocess.run([engine, "-interaction=nonstopmode", "-halt-on-error", name], capture_output=True)
    log = Path(name).with_suffix(".log").read_text("utf-8", "replace")
    assert done.returncode == 0, log[-2000:]
    assert "Missing character" not in log
    return pdf_text(Path(name).with_suffix(".pdf"))


def test_latex_of_every_kind_compiles_alone_and_twice_in_a_document():
    long = with_details(*["*b", "[c]"] * 40, "x" * 300, "last")
    notes = f"{ASCII}\n\\end{{document}} é ő ß Ω 😀"
    perflab.export("report.tex", [*of_every_kind().values(), long], title=ASCII, notes=notes)
    text = typeset("pdflatex", "report.tex")
    assert all(words in text for words in ("<script>", "=1+1", "a|b", "[U+63A8 U+7406]", "last", "To repeat this"))
    assert "use LuaLaTeX or XeLaTeX" in text
    Path("paper.tex").write_text(
        r"\documentclass{article}\begin{document}\input{report}\input{report}Fin\end{document}"
    )
    text = typeset("pdflatex", "paper.tex")
    assert (text.count("To repeat this"), "Fin" in text[-20:]) == (2, True)


def test_with_a_font_for_it_chinese_is_drawn_in_latex_in_pdf_and_in_plots():
    race = of_every_kind()["compare"]
    text = typeset("lualatex", race.export("report.tex").name)
    assert all(words in text for words in (*NAMES, "--budget"))
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert "推理" in pdf_text(race.export("direct.pdf"))
        race.plot().savefig("plot.png")


def test_a_font_with_postscript_outlines_serves_in_a_pdf(monkeypatch):
    font = subprocess.check_output(["kpsewhich", "lmroman10-regular.otf"], text=True).strip()
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", lambda: [font])
    letter = "\N{LEFT-POINTING ANGLE BRACKET}"
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert letter in pdf_text(Result("odd", letter, {"main": pd.DataFrame({"a": [1]})}).export("r.pdf"))
