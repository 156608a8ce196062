"""The pictures in docs/, taken of the first tutorial in JupyterLab. It is a program: `make screenshots`."""

import os
import shutil
import tempfile
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

from tests.support.lab import jupyterlab, open_notebook, run_cell, write_notebook
from tests.support.tutorials import FOLDER, TUTORIALS

DOCS = FOLDER.parent / "docs"
HEIGHT = 820
_RACE = '--threads 1 --budget 10 --metric cosine --tolerance 0.01 --vs "--on quantize_int8" --vs "--level none"'
_DASHBOARD = [f"race = %perflab run p.models[0] {_RACE}", "%perflab dashboard race"]


def take_all(browser, folder):
    cells = [cell.source for cell in nbformat.read(TUTORIALS[0], 4).cells if cell.cell_type == "code"] + _DASHBOARD
    write_notebook(folder / "pictures.ipynb", *cells)
    with jupyterlab(folder, "Dark") as address:
        page = open_notebook(browser, address("pictures.ipynb"), width=1520, height=2400)
        for number, code in enumerate(cells):
            run_cell(page, number)
            assert not (errors := page.locator(".jp-OutputArea-output .ansi-red-fg").all_inner_texts()), (code, errors)
            if "%perflab profile" in code:
                _take_cell(page, "iframe", "notebook.png")
        _take_cell(page, ".pl-panel input[type=checkbox]", "dashboard.png")
    report = browser.new_page(viewport={"width": 1170, "height": HEIGHT})
    report.goto((folder / "report.html").as_uri())
    report.screenshot(path=DOCS / "report.png")


def _take_cell(page, last_drawn, name):
    """The top of the cell that has just run."""
    cell = page.locator(".jp-CodeCell.jp-mod-active")
    cell.locator(last_drawn).locator("visible=true").first.wait_for()
    cell.evaluate("cell => cell.scrollIntoView()")
    # This returns only once the frames inside are drawn and the cell has stopped moving.
    cell.screenshot()
    box = cell.bounding_box()
    page.screenshot(path=DOCS / name, clip=box | {"height": min(box["height"], HEIGHT)})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        os.environ |= {"PERFLAB_HOME": f"{scratch}/.perflab", "PERFLAB_CACHE": f"{scratch}/.cache"}
        take_all(playwright.chromium.launch(executable_path=shutil.which("chromium")), Path(scratch))
