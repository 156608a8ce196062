"""Results in real JupyterLab, in a saved notebook that it doesn't trust and so strips of scripts and styles."""

import re

import nbformat
import pytest

from tests.support.lab import jupyterlab
from tests.support.tutorials import execute

pytestmark = pytest.mark.system
CELLS = [
    "%%writefile job.folded\nmain (job.py:9);long (job.py:1) 300\nmain (job.py:9);short (job.py:5) 100",
    "%load_ext perflab\n%perflab load job.folded",
    "%%perflab compare --budget 0.05\n# --- <i>$a$</i>\n1\n# --- b\n1 / 0",
]


def brightness(colour):
    return sum(map(float, re.findall(r"[\d.]+", colour)[:3])) / 3


@pytest.mark.parametrize("theme", ["Light", "Dark"])
def test_a_saved_notebook_shows_its_results(tmp_path, browser, theme):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in CELLS])
    nbformat.write(notebook, "saved.ipynb")
    nbformat.write(execute("saved.ipynb", tmp_path), "saved.ipynb")
    with jupyterlab(tmp_path, theme) as address:
        page = browser.new_page(viewport={"width": 1300, "height": 1400})
        page.goto(address("saved.ipynb"))
        page.get_by_text("'b' failed: ZeroDivisionError").wait_for()
        first, second = (
            page.locator(f'.perflab-result div[title^="{name} "]').bounding_box() for name in ("long", "short")
        )
        assert first["y"] == second["y"]
        assert first["x"] + first["width"] <= second["x"] + 1 or second["x"] + second["width"] <= first["x"] + 1
        assert first["width"] + second["width"] > 0.8 * page.locator(".perflab-result").first.bounding_box()["width"]
        name = page.locator(".perflab-result td", has_text="<i>$a$</i>").first
        assert (brightness(name.evaluate("cell => getComputedStyle(cell).color")) > 128) == (theme == "Dark")
        page.close()
