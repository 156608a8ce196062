"""The History, Explore and Export tabs in real Jupyter, in a window 1100 pixels wide."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

import perflab
from perflab.core import units
from perflab.store.history import history
from tests.support.kernel import PATIENCE_S
from tests.support.lab import jupyterlab, open_notebook, run_cell, write_notebook
from tests.support.made_up import stored_race
from tests.support.profiles import counted

pytestmark = pytest.mark.system
expect.set_options(timeout=PATIENCE_S * 1000)


def test_from_the_history_to_a_comparison_an_explorer_and_a_report(tmp_path, browser, transformer):
    shutil.copy(transformer, "model.onnx")
    long = "a name that goes on " * 9
    stored_race(long, {long: 1.0, "b": 0.5}, "1x3x224x224, " * 9, 9, {"b": "wrong"}, model=f"{long}.onnx", notes=long)
    stored_race("stopped", 0.001, hours_ago=8, ended="interrupt")
    for hours, (seconds, shape) in enumerate([(0.1, "1x128"), (0.05, "1x128"), (0.006, "1x8")]):
        stored_race("nightly", seconds, shape, 5 - hours)
    variants = {"default": {}, "unfused": {"off": ["GeluFusionL2"]}}
    run = perflab.run("model.onnx", variants, shapes={"sequence": 16}, budget=0.01, name="fusion")
    ops = perflab.ops("model.onnx", runs=2, name="operators")
    history.add(replace(counted(), name="counted"))
    write_notebook("bench.ipynb", "%load_ext perflab\n%perflab time --budget 0.01 --name here pass\n%perflab dashboard")
    with jupyterlab(tmp_path) as address:
        page = open_notebook(browser, address("bench.ipynb"), width=1100, height=1800)
        run_cell(page, 0)
        bench = page.locator(".pl-panel").first
        turn_to(bench, "Export")
        expect(bench.get_by_label("Results")).to_have_value("all from this kernel (1)")
        turn_to(bench, "History")
        read_sort_and_search(bench, ops)
        compare_and_follow(bench)
        export_the_ticked(bench)
        explore(bench, ops)
        pick(bench, "fusion")
        button(bench, "Reopen in the form").click()
        expect(bench.locator(".pl-line").first).to_contain_text("--off GeluFusionL2")
        expect(bench.get_by_text(f"id {run.id}").first).to_be_visible()
        page.close()


def button(bench, name):
    return bench.get_by_role("button", name=name, exact=True)


def turn_to(bench, title):
    bench.get_by_role("tab", name=title).click()


def rows(bench):
    return bench.locator(".pl-runs .pl-row:not(.pl-heads):visible")


def search(bench, words, count):
    bench.get_by_label("Search", exact=True).fill(words)
    expect(rows(bench)).to_have_count(count)


def pick(bench, name):
    turn_to(bench, "History")
    button(bench, "Clear").click()
    expect(button(bench, "Clear")).to_be_disabled()
    search(bench, "", 9)
    bench.get_by_role("checkbox", name=name, exact=True).check()
    expect(bench.get_by_text("1 picked")).to_be_visible()


def read_sort_and_search(bench, ops):
    expect(rows(bench)).to_have_count(9)
    assert bench.locator(".pl-runs").evaluate("table => table.scrollWidth <= table.clientWidth")
    assert max(row.bounding_box()["height"] for row in rows(bench).all()) < 70
    expect(rows(bench).filter(has_text="stopped")).to_contain_text("cancelled")
    plain = units.seconds(ops.tables["variants"]["unprofiled_s"][0])
    expect(rows(bench).filter(has_text="operators")).to_contain_text(plain)
    button(bench, "name").click()
    expect(rows(bench).last).to_contain_text("stopped")
    button(bench, "name ▲").click()
    expect(rows(bench).first).to_contain_text("stopped")
    bench.get_by_label("Search", exact=True).press_sequentially("gelufusion")
    expect(rows(bench)).to_have_count(1)
    for text in ("fusion", "model.onnx", "1x16", "onnxruntime"):
        expect(rows(bench)).to_contain_text(text)


def compare_and_follow(bench):
    search(bench, "nightly", 3)
    rows(bench).first.get_by_role("checkbox").check()
    button(bench, "Trend").click()
    expect(bench.get_by_text("These differ in the shapes (1x128 → 1x8), so they are split.")).to_be_visible()
    expect(bench.get_by_role("cell", name="%")).to_have_text("-50.0%")
    button(bench, "Pick all").click()
    button(bench, "Compare").click()
    expect(bench.get_by_role("cell", name="not comparable")).to_be_visible()
    expect(bench.get_by_role("cell", name="faster")).to_have_count(1)
    expect(bench.get_by_alt_text("Side by side")).to_be_visible()


def export_the_ticked(bench):
    turn_to(bench, "Export")
    expect(bench.get_by_label("Results")).to_have_value("ticked in the history (3)")
    bench.get_by_label("Format").select_option("JSON (.json)")
    expect(bench.get_by_label("File", exact=True)).to_have_value("report.json")
    button(bench, "Write the file").click()
    expect(bench.get_by_text("Wrote 3 results to report.json")).to_be_visible()
    assert [each.name for each in perflab.load(Path("report.json"))] == ["nightly"] * 3


def explore(bench, ops):
    pick(bench, "operators")
    button(bench, "Open").click()
    expect(bench.locator(".pl-headline")).to_contain_text(f"id {ops.id}")
    expect(bench.locator(".pl-headline")).to_contain_text("the profiler's overhead")
    pick(bench, "counted")
    button(bench, "Open").click()
    expect(bench.locator(".pl-headline")).to_contain_text("profile: counted")
    flame = bench.frame_locator("iframe")
    expect(flame.locator('.frame[title^="Model.step "]')).to_be_visible()
    flame.get_by_label("Search").press_sequentially("leaf")
    expect(flame.locator("#matched")).to_have_text("75% matched")
