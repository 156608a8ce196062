"""The dashboard in real JupyterLab: from a model to a report, and then the notebook as a colleague would get it."""

import shutil
from pathlib import Path

import nbformat
import pytest
from nbconvert import HTMLExporter
from playwright.sync_api import expect

import perflab
from perflab.render.views import view_of
from tests.support.decoders import PROMPTS, decoder
from tests.support.kernel import PATIENCE_S
from tests.support.lab import command, jupyterlab, open_notebook, run_cell, write_notebook
from tests.support.layered import chain
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system
expect.set_options(timeout=PATIENCE_S * 1000)
VERDICT = ".pl-chart td span:text-matches('^(faster|slower|same|unclear)$')"
LINE = '%perflab run model.onnx --shape sequence=16 --budget 0.1 --vs "--off GeluFusionL2"'
# Only its budget or the test ends such a race.
NEVER_CLEAR = """from perflab.timing.process_races import ProcessRace
ProcessRace._open_rows = lambda race, *_: race.measurements.running"""


def test_from_a_model_to_a_report_and_a_saved_notebook(tmp_path, browser, transformer):
    shutil.copy(transformer, "model.onnx")
    write_notebook(
        "bench.ipynb",
        f"%load_ext perflab\n{NEVER_CLEAR}\n%perflab dashboard",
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
            assert page.locator(".perflab-saved .pl-chart td div div").nth(1).bounding_box()["height"] > 20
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
    titles_stay_above_the_passes(bench)
    expect(bench.locator(".pl-line")).to_have_text(LINE)
    button(bench, "Run").click()
    expect(bench.locator(VERDICT)).to_be_visible()
    assert bench.locator(".pl-chart").bounding_box()["y"] - bench.bounding_box()["y"] < 350
    assert bench.locator(VERDICT).inner_text() == perflab.last().frame["verdict"][1]
    expect(bench.locator("tr", has_text="Erf nodes")).to_contain_text("2 (+2)")
    assert bench.locator(VERDICT).evaluate("each => getComputedStyle(each).color").startswith("rgb(255, 255, 255")


def titles_stay_above_the_passes(bench):
    bench.get_by_label("Show all").check()
    expect(bench.get_by_role("checkbox", name="MemcpyTransformer in variant 1")).to_be_attached()
    (last := bench.locator(".pl-passes").get_by_role("checkbox").last).scroll_into_view_if_needed()
    assert bench.locator(".pl-passes").evaluate("list => list.scrollTop") > 0
    title, tick = bench.locator(".pl-titles").get_by_text("Variant 1").bounding_box(), last.bounding_box()
    assert title["x"] < tick["x"] < title["x"] + title["width"]
    assert 0 < tick["y"] - title["y"] < 400
    bench.get_by_label("Show all").uncheck()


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
    type_in(bench, "Budget", "60min")
    expect(bench.locator(".pl-line")).to_contain_text("--budget 3600")
    button(bench, "Run").click()
    expect(bench.get_by_text("Running: process run")).to_be_visible()
    expect(bench.locator(".pl-chart", has_text="Still measuring").locator(".pl-ratio")).to_be_attached()
    run_cell(page, 1)
    expect(page.locator(".jp-OutputArea-output").get_by_text("42", exact=True)).to_be_visible()
    button(bench, "Cancel").click()
    expect(bench.get_by_text("Cancelled.")).to_be_visible()
    expect(button(bench, "Run")).to_be_enabled()


BUSY = "import os, time\nopen('busy', 'w').close()\nwhile os.path.exists('busy'): time.sleep(0.05)"
NOTEBOOK = "jupyterapp.shell.currentWidget"


def test_a_run_outlasts_its_cell_a_busy_cell_a_reload_and_an_interrupt(tmp_path, browser, transformer):
    shutil.copy(transformer, "model.onnx")
    opening = f"%load_ext perflab\n{NEVER_CLEAR}\n%perflab dashboard"
    write_notebook("bench.ipynb", opening, BUSY)
    with jupyterlab(tmp_path) as address:
        page = open_notebook(browser, address("bench.ipynb"), height=2400)
        run_cell(page, 0)
        bench = page.locator(".pl-panel").first
        keys_stay_in_the_view(page, bench)
        bench.get_by_label("Models found").select_option("model.onnx")
        type_in(bench, "Budget", "60min")
        start_and_see_ratios(bench, "first")

        before = bench.get_attribute("class")
        run_cell(page, 0)
        expect(bench).not_to_have_class(before)
        expect(bench.locator(".pl-chart", has_text="Still measuring")).to_be_visible()
        expect(bench.get_by_label("Save as")).to_have_value("first")
        page.evaluate(f"{NOTEBOOK}.content.activeCellIndex = 1; void jupyterapp.commands.execute('notebook:run-cell')")
        wait_until(Path("busy").exists)
        button(bench, "Cancel").click()
        expect_what_was_measured(bench, "first")
        Path("busy").unlink()
        expect(page.locator(".jp-InputPrompt", has_text="[3]")).to_be_visible()

        command(page, "docmanager:save")
        page.reload()
        start_and_see_ratios(bench, "second")
        command(page, "notebook:interrupt-kernel")
        expect_what_was_measured(bench, "second")
        expect(page.locator(".perflab-saved")).to_contain_text("run: second")
        command(page, "docmanager:save")
        assert "run: second" in nbformat.read("bench.ipynb", as_version=4).cells[0].outputs[-1].data["text/html"]

        page.evaluate(f"void {NOTEBOOK}.sessionContext.restartKernel()")
        expect(page.locator(".perflab-saved").get_by_text("run: second")).to_be_visible()
        expect(page.locator(".jupyter-widgets:visible")).to_have_count(0)
        page.close()


def keys_stay_in_the_view(page, bench):
    for control in (button(bench, "Look again"), bench.get_by_label("Engine of variant 1")):
        control.press_sequentially("onnx")
    expect(bench.get_by_label("Engine of variant 1")).to_have_value("onnxruntime")
    assert page.evaluate(f"{NOTEBOOK}.model.cells.length") == 2
    page.keyboard.press("ControlOrMeta+s")
    wait_until(lambda: "perflab-saved" in Path("bench.ipynb").read_text("utf-8"))


def start_and_see_ratios(bench, name):
    type_in(bench, "Save as", name)
    expect(bench.locator(".pl-line")).to_contain_text(f"--name {name}")
    button(bench, "Run").click()
    expect(bench.locator(".pl-chart", has_text="Still measuring").locator(".pl-ratio")).to_be_attached()


def expect_what_was_measured(bench, name):
    expect(bench.get_by_text("Cancelled. The result has what was measured")).to_be_visible()
    expect(bench.get_by_text(f"run: {name}")).to_be_visible()
    expect(button(bench, "Run")).to_be_enabled()
    assert perflab.load(name).meta["ended"] == "interrupt"
    assert perflab.load(name).frame["samples"].all()


PROFILED = """%load_ext perflab
import numpy as np, onnxruntime as ort
session = ort.InferenceSession("chain.onnx")
feeds = [{"x0": np.random.default_rng(seed).random((1, 64), "float32")} for seed in range(15)]
def gap(ours, theirs): return max(float(abs(ours[name] - theirs[name]).max()) for name in ours)
p = %perflab profile [session.run(None, feed) for feed in feeds]
%perflab dashboard --view experiment"""


def generate_text(form):
    button(form, "Generate text").click()
    form.get_by_label("Models found").select_option("lm/model.onnx")
    form.get_by_label("Prompts found").select_option("prompts.txt")
    type_in(form, "New tokens", "1")
    type_in(form, "Budget", "100ms")
    expect(form.locator(".pl-line")).to_contain_text("--prompts prompts.txt --new-tokens 1 --budget 0.1")
    button(form, "Run").click()
    expect(form.get_by_role("alert")).to_contain_text("“New tokens” must be at least 2")
    type_in(form, "New tokens", "3")
    expect(form.locator(".pl-line")).to_contain_text("--new-tokens 3")
    button(form, "Run").click()
    expect(form.locator(".pl-chart").get_by_text("again: first token")).to_be_visible()
    expect(form.get_by_text(view_of(perflab.last()).lead)).to_be_visible()


def test_text_is_generated_and_a_profiles_model_quantised_by_clicking(tmp_path, browser):
    chain(2)
    decoder()
    Path("prompts.txt").write_text("\n".join(PROMPTS), "utf-8")
    write_notebook("bench.ipynb", PROFILED)
    with jupyterlab(tmp_path) as address:
        page = open_notebook(browser, address("bench.ipynb"), height=2400)
        run_cell(page, 0)
        form = page.locator(".pl-panel").first
        generate_text(form)
        button(form, "Quantise").click()
        expect(form.get_by_label("Recipe")).to_be_visible()
        form.get_by_label("Models found").select_option("p.models[0] (chain.onnx)")
        type_in(form, "Prompts", "")
        form.get_by_label("Samples found").select_option("feeds (variable)")
        form.get_by_label("Metric").select_option("gap (your function)")
        form.get_by_label("Aggregate").select_option("worst")
        form.get_by_label("Recipe").select_option("quantize_int8")
        type_in(form, "Tolerance", "0.5")
        type_in(form, "Budget", "1")
        line = "%perflab quantize p.models[0] --samples feeds --metric gap --tolerance 0.5 --budget 1"
        expect(form.locator(".pl-line")).to_have_text(f"{line} --aggregate worst --recipe quantize_int8")
        button(form, "Run").click()
        expect(form.get_by_role("img", name="Speed against error")).to_be_visible()
        expect(
            form.get_by_text("This line repeats the experiment, in a kernel that has p.models[0] and feeds and gap")
        ).to_be_visible()
        expect(form.get_by_text(perflab.last().id)).to_be_visible()
        assert perflab.last().meta["parts"]["given"] == 15
        page.evaluate(f"void {NOTEBOOK}.sessionContext.shutdown()")
        expect(page.locator(".perflab-saved").get_by_role("img", name="Speed against error")).to_be_visible()
        expect(form).to_be_hidden()
        page.close()
