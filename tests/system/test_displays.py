"""In JupyterLab: pictures in both themes, and the keys and lines that a newcomer tries first."""

import io

import numpy as np
import pytest
from PIL import Image

from tests.support.lab import command, jupyterlab, open_notebook, run_cell, write_notebook
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system

CELLS = [
    "%load_ext perflab\np = %perflab profile --mode calls --name earlier_one sorted(map(str, range(999)))",
    "p.plot()",
    "%perflab example m.onnx\n%perflab layers m.onnx --on quantize_int8",
    "%perflab view graph p",
    "%perflab view snakeviz p",
    "%perflab",
    "",
]


def tones(picture):
    """Its commonest grey, which is the background's, and how far the farthest is from that."""
    greys = np.asarray(Image.open(io.BytesIO(picture.screenshot())).convert("L"), int).ravel()
    background = np.bincount(greys).argmax()
    return background, abs(greys - background).max()


def follow(page, is_dark):
    pictures = page.locator(".jp-OutputArea img.perflab-plot:visible, .jp-OutputArea iframe.perflab-live")
    wait_until(lambda: pictures.count() == 4)
    for picture in pictures.all():
        wait_until(lambda picture=picture: (found := tones(picture))[1] > 150 and (found[0] < 60) == is_dark)


def test_pictures_follow_the_theme_and_tab_completes(tmp_path, browser):
    write_notebook(tmp_path / "n.ipynb", *CELLS)
    with jupyterlab(tmp_path, "Dark") as address:
        page = open_notebook(browser, address("n.ipynb"), width=1100, height=4000)
        for number in range(len(CELLS) - 1):
            run_cell(page, number)
        follow(page, is_dark=True)
        listing = page.locator(".jp-OutputArea pre", has_text="%perflab help COMMAND")
        assert listing.bounding_box()["height"] < 450

        editor = page.locator(".jp-Cell .cm-content").last
        for typed, whole in [
            ("%perflab view snakev", "%perflab view snakeviz"),
            ("%perflab diff earlier_o", "%perflab diff earlier_one"),
            ("%perflab tune cel", "%perflab tune cell"),
        ]:
            editor.fill(typed)
            page.keyboard.press("Tab")
            wait_until(lambda whole=whole: editor.inner_text() == whole or page.locator(".jp-Completer").is_visible())
            if editor.inner_text() != whole:
                page.locator(".jp-Completer-item", has_text=whole.split()[-1]).first.click()
            assert editor.inner_text() == whole
        command(page, "docmanager:save")
        page.close()
    with jupyterlab(tmp_path, "Light") as address:
        page = open_notebook(browser, address("n.ipynb"), width=1100, height=4000)
        follow(page, is_dark=False)
        page.evaluate("jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})")
        follow(page, is_dark=True)
        page.emulate_media(media="print")
        assert page.locator("img.perflab-plot").first.evaluate("each => getComputedStyle(each).filter") == "none"
        page.close()
