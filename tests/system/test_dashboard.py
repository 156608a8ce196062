"""The dashboard in real JupyterLab: from a model to a report, and then the notebook as a colleague would get it."""

import shutil

import nbformat
import pytest
from nbconvert import HTMLExporter
from playwright.sync_api import expect

import perflab
from tests.support.kernel import PATIENCE_S
from tests.support.lab import command, jupyterlab, open_notebook, run_cell, write_notebook

pytestmark = pytest.mark.system
expect.set_options(timeout=PATIENCE_S * 1000)
VERDICT = "td span:text-matches('^(faster|slower|same|unclear)$')"
LINE = '%perflab run model.onnx --shape sequence=16 --budget 0.1 --vs "--off GeluFusionL2"'
# A lone variant would end by itself within a second or two, perhaps before it is cancelled.
NEVER_STEADY = "from perflab.timing.process_races import ProcessRace; ProcessRace._is_steady = lambda *_: False"


def test_from_a_model_to_a_report_and_a_saved_notebook(tmp_path, browser, transformer):
    shutil.copy(transformer, "model.onnx")
    write_notebook(
        "bench.ipynb",
        f"%load_ext perflab\n{NEVER_STEADY}\n%perflab dashboard",
        "print(6 * 7)",
        f"_ = {LINE} --name again",
    )
    with jupyterlab(tmp_path, "Dark") as address:
        page = open_notebook(browser, address("bench.ipynb"), height=2400)
        run_cell(page, 0)
        bench = page.locator(".pl-panel").first
        untick_a_pass_and_run(page, bench)
        diff_and_export(page, bench)
        work_on_during_a_run_and_cancel_it(page, bench)
        expect(page.locator(".perflab-saved")).to_be_hidden()
        expect(page.locator(".perflab-saved")).to_contain_text("diff: model.onnx → again")
        command(page, "docmanager:save")
        page.close()

        # A copy has a kernel of its own, which knows no widget. A copy that was edited elsewhere is not trusted.
        shutil.copy("bench.ipynb", "trusted.ipynb")
        notebook = nbformat.read("bench.ipynb", as_version=4)
        notebook.cells[1].source += "  # edited"
        nbformat.write(notebook, "untrusted.ipynb")
        for name, errors in (("trusted.ipynb", 1), ("untrusted.ipynb", 0)):
            page = browser.new_page(viewport={"width": 1300, "height": 2400})
            page.goto(address(name).replace("/lab/", f"/lab/workspaces/{name[:-6]}/"), timeout=PATIENCE_S * 1000)
            expect(page.locator(".perflab-saved").get_by_text("diff: model.onnx → again")).to_be_visible()
            expect(page.get_by_text("model not found")).to_have_count(errors)
            expect(page.get_by_text("model not found")).to_be_hidden()
            page.close()
    assert "widgets" not in notebook.metadata
    converted, _ = HTMLExporter().from_notebook_node(notebook)
    assert "diff: model.onnx → again" in converted
    assert "jupyter.widget" not in converted


def button(bench, name):
    return bench.get_by_role("button", name=name, exact=True)


def type_in(bench, label, text):
    bench.get_by_label(label, exact=True).fill(text)
    bench.get_by_label(label, exact=True).blur()


def untick_a_pass_and_run(page, bench):
    type_in(bench, "Shapes", "sequence=16")
    type_in(bench, "Budget", "100ms")
    bench.get_by_label("Models found").select_option("model.onnx")
    bench.get_by_role("checkbox", name="GeluFusionL2 in variant 1").uncheck()
    expect(bench.locator(".pl-line")).to_have_text(LINE)
    button(bench, "Run").click()
    expect(bench.locator(VERDICT)).to_be_visible()
    assert bench.locator(VERDICT).inner_text() == perflab.last().frame["verdict"][1]
    expect(bench.locator("tr", has_text="Erf nodes")).to_contain_text("2 (+2)")
    assert bench.locator(VERDICT).evaluate("each => getComputedStyle(each).color").startswith("rgb(255, 255, 255")


def diff_and_export(page, bench):
    run_cell(page, 2)
    first, again = perflab.load("model.onnx"), perflab.load("again")
    assert again.meta["variants"] == first.meta["variants"]
    bench.get_by_role("tab", name="History").click()
    for name in ("again", "model.onnx"):
        bench.get_by_role("checkbox", name=name, exact=True).check()
        expect(bench.locator(".pl-picked", has_text=perflab.load(name).id)).to_be_visible()
    button(bench, "Diff").click()
    expect(bench.get_by_text("diff: model.onnx → again")).to_be_visible()
    button(bench, "Export").click()
    type_in(bench, "Title", "What the fusion buys")
    button(bench, "Write the file").click()
    expect(bench.get_by_text("Wrote 3 results to report.html")).to_be_visible()
    with open("report.html", encoding="utf-8") as file:
        report = file.read()
    assert all(part in report for part in ("What the fusion buys", first.id, again.id, perflab.last().id))


def work_on_during_a_run_and_cancel_it(page, bench):
    bench.get_by_role("tab", name="Experiment").click()
    button(bench, "✕").click()
    type_in(bench, "Budget", "60min")
    expect(bench.locator(".pl-line")).to_contain_text("--budget 3600")
    button(bench, "Run").click()
    expect(bench.get_by_text("Running: process run")).to_be_visible()
    run_cell(page, 1)
    expect(page.locator(".jp-OutputArea-output").get_by_text("42", exact=True)).to_be_visible()
    button(bench, "Cancel").click()
    expect(bench.get_by_text("Cancelled.")).to_be_visible()
    expect(button(bench, "Run")).to_be_enabled()
