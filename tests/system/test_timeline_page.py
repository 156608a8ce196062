"""The timeline in a real browser: zoom and hover where scripts run, and a picture where they don't."""

from pathlib import Path

import nbformat
import pytest

import perflab
from tests.support.lab import jupyterlab
from tests.support.traces import event, written
from tests.support.tutorials import execute
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system


def test_zoom_pan_and_hover(browser):
    events = [event("<b>left</b>", 0, 400), event("right", 600, 400), event("tiny", 100, 0.1)]
    report = perflab.load(written(events)).export("report.html")
    page, errors = browser.new_page(viewport={"width": 1100, "height": 900}), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(Path(report).absolute().as_uri())
    frame = page.frame_locator("iframe")
    canvas, tip = frame.locator("#lanes"), frame.locator("#tip")
    frame.locator("#lanes[width]").wait_for()
    box = canvas.bounding_box()

    def place(share, row=0):
        return box["x"] + box["width"] * share, box["y"] + 29 + 18 * row

    def hover(share, row=0):
        canvas.hover(position={"x": box["width"] * share, "y": 29 + 18 * row})
        return tip.inner_text().split("\n") if tip.is_visible() else None

    assert hover(0.2) == ["<b>left</b>", "400 µs · user · at 0 ns"]
    assert (hover(0.5), hover(0.8)[0]) == (None, "right")
    page.mouse.dblclick(*place(0.1, row=1))
    assert hover(0.7, row=1)[0] == "tiny"
    frame.locator("#all").click()
    frame.locator("#in").click()
    assert (hover(0.35), hover(0.25)[0]) == (None, "<b>left</b>")
    page.mouse.down()
    page.mouse.move(*place(0.75))
    page.mouse.up()
    assert hover(0.75)[0] == "<b>left</b>"
    page.keyboard.down("Control")
    for _ in range(3):
        page.mouse.wheel(0, 300)
    page.keyboard.up("Control")
    wait_until(lambda: "right" in (hover(0.75) or ()))
    assert not errors
    page.close()


def test_a_search_counts_merged_events_and_leads_to_a_short_one(browser):
    events = [event("common", 10 * n, 9) for n in range(9000)] + [event("<i>Rare", 50_001, 1, "disk")]
    page = browser.new_page(viewport={"width": 1100, "height": 900})
    page.goto(Path(perflab.load(written(events)).export("report.html")).absolute().as_uri())
    frame = page.frame_locator("iframe")
    frame.locator("#lanes[width]").wait_for()
    search, canvas = frame.locator("#search"), frame.locator("#lanes")
    plain = canvas.screenshot()
    for text, found in [
        ("comm", "9,000 events, 81.0 ms in all"),
        ("?", "no match"),
        ("disk", "1 event, 1.00 µs in all"),
        ("<i>r", "1 event, 1.00 µs in all"),
    ]:
        search.fill(text)
        assert frame.locator("#found").inner_text() == found
    assert canvas.screenshot() != plain
    search.press("Enter")
    canvas.hover(position={"x": 500, "y": 47})
    assert frame.locator("#tip").inner_text().startswith("<i>Rare")
    page.close()


def test_an_untrusted_notebook_shows_the_picture(tmp_path, browser):
    cells = ["%load_ext perflab\nimport perflab", "%%perflab trace\nwith perflab.span('work'): sum(range(99))"]
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))), "saved.ipynb")
    nbformat.write(execute("saved.ipynb", tmp_path), "saved.ipynb")
    with jupyterlab(tmp_path) as address:
        page = browser.new_page(viewport={"width": 1300, "height": 1400})
        page.goto(address("saved.ipynb"))
        picture = page.locator('.perflab-result img[alt="Timeline"]')
        picture.wait_for()
        assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") > 500
        assert page.locator(".perflab-result td", has_text="work").first.is_visible()
        page.close()
