"""The interactive views in Chromium, with the network off."""

import contextlib
import re
from pathlib import Path
from xml.etree import ElementTree

import nbformat
import pytest
from nbconvert import HTMLExporter
from nbformat.sign import NotebookNotary
from playwright.sync_api import expect

import perflab
from tests.support.lab import jupyterlab
from tests.support.profiles import PROGRAM, counted
from tests.support.tutorials import execute

pytestmark = pytest.mark.system
HOSTILE = '<</script><img src=x onerror=alert(1)>&amp;"\\N>'
expect.set_options(timeout=60_000)


@contextlib.contextmanager
def offline(browser, html, **options):
    """Fails on any request, error or dialog."""
    Path("page.html").write_text(f"<!DOCTYPE html><meta charset=utf-8>{html}", "utf-8")
    address, trouble = Path("page.html").absolute().as_uri(), []
    with contextlib.closing(
        browser.new_context(offline=True, viewport={"width": 1100, "height": 1200}, **options)
    ) as context:
        page = context.new_page()
        page.on(
            "request",
            lambda request: (
                request.url == address or request.url.startswith(("blob:", "data:")) or trouble.append(request.url)
            ),
        )
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.shut_down()))
        page.goto(address)
        yield page
    assert trouble == []


def width(locator):
    return locator.bounding_box()["width"]


def test_the_flame_graph_zooms_and_searches(browser):
    with offline(browser, counted(file=HOSTILE)._repr_html_()) as page:
        flame = page.frame_locator("iframe")
        step, whole = flame.locator('.frame[title^="Model.step "]'), width(flame.locator("#graph"))
        expect(page.locator(".perflab-still")).to_be_hidden()
        assert width(step) == pytest.approx(whole * 9 / 16, abs=1)
        assert step.get_attribute("title") == f"Model.step {HOSTILE}:6: 9 s, 56.3%"
        flame.get_by_label("Search").fill("LEAF")
        expect(flame.locator("#matched")).to_have_text("75% matched")
        expect(flame.locator(".match")).to_have_count(2)
        step.click()
        expect(flame.locator(".match")).to_have_count(1)
        assert width(flame.locator(".match")) == pytest.approx(whole * 6 / 9, abs=1)
        flame.get_by_text("Reset zoom").click()
        expect(flame.locator(".match")).to_have_count(2)


def test_with_scripts_off_the_still_one_shows(browser):
    with offline(browser, counted()._repr_html_(), java_script_enabled=False) as page:
        assert page.locator('div[title^="Model.step "]').is_visible()
        assert not page.locator("iframe").is_visible()


def test_the_differential_flame_graph_switches_sides(browser):
    after = counted(PROGRAM.replace("Model().step()", "extra()") + "def extra(): clock.now += 2")
    with offline(browser, perflab.diff(counted(), after)._repr_html_()) as page:
        flame = page.frame_locator("iframe")
        gone, new = (flame.locator(f'.frame[title^="{name} "]') for name in ("Model.step", "extra"))
        expect(gone).to_have_css("background-color", "rgba(60, 140, 220, 0.7)")
        expect(new).to_have_css("background-color", "rgba(213, 60, 40, 0.7)")
        flame.get_by_label("Width").select_option("after")
        expect(gone).to_have_count(0)
        assert width(new) == pytest.approx(width(flame.locator("#graph")) * 2 / 9, abs=1)


def use_snakeviz(view, function):
    expect(view.locator("#container rect").first).to_be_visible()
    view.locator("#pstats-table td", has_text=f"({function})").click()
    expect(view.locator("#container text").first).to_contain_text(f"({function})")
    view.locator("#sv-style-select").select_option("sunburst")
    expect(view.locator("#container path").first).to_be_attached()
    expect(view.locator("#container rect")).to_have_count(0)
    expect(view.locator("#sv-error-div")).to_be_hidden()


def test_snakeviz_draws_its_icicle_and_sunburst(browser):
    result = counted(file=HOSTILE)
    with offline(browser, perflab.view("snakeviz", result)._repr_html_()) as page:
        use_snakeviz(page.frame_locator("iframe"), "step")
    with offline(browser, result.export("p.snakeviz.html").read_text("utf-8")) as page:
        use_snakeviz(page, "step")


def test_snakeviz_shows_memory_in_megabytes(browser):
    result = perflab.profile(lambda: bytearray(50_000_000), "memory")
    with offline(browser, perflab.view("snakeviz", result)._repr_html_()) as page:
        expect(page.frame_locator("iframe").locator("#container text").first).to_contain_text(re.compile(r"5\d\.\d MB"))


def test_the_call_graph_is_drawn(browser):
    result = counted(file=HOSTILE)
    texts = [each.text for each in ElementTree.parse(result.export("g.svg")).iter("{http://www.w3.org/2000/svg}text")]
    assert {"Model.step", f"{HOSTILE}:6"} <= set(texts)
    with offline(browser, perflab.view("graph", result)._repr_html_()) as page:
        view = page.frame_locator("iframe")
        picture = view.get_by_alt_text("Call graph")
        expect(picture).to_have_attribute("style", re.compile("width"))
        fitted = width(picture)
        assert picture.bounding_box()["height"] > 200
        view.get_by_label("Zoom in").click()
        assert width(picture) == pytest.approx(1.4 * fitted, abs=1)
        picture.dblclick(position={"x": 20, "y": 20})
        assert width(picture) > 2 * fitted
        view.get_by_text("Fit", exact=True).click()
        assert width(picture) == pytest.approx(fitted, abs=1)


def test_the_flame_graph_is_on_the_first_screen_with_libraries_one_click_away(browser, kernel, transformer):
    kernel.run(
        f"import numpy as np, onnxruntime, pandas as pd\nsession = onnxruntime.InferenceSession({str(transformer)!r})"
    )
    kernel.run("def summarise():\n    return [pd.DataFrame({'a': [1, 2]}).describe() for _ in range(300)]")
    steps = "".join(f"step{number} = {number}\n" for number in range(30))
    call = "session.run(None, dict.fromkeys(['input_ids', 'attention_mask'], np.ones((64, 64), 'int64')))"
    (shown,) = kernel.run(f"%%perflab profile\n{steps}parts = summarise()\nouts = [{call} for _ in range(20)]").displays
    with offline(browser, shown["text/html"]) as page:
        assert page.locator("iframe").bounding_box()["y"] < 640
        expect(page.get_by_text("Sampling barely slows")).to_be_hidden()
        flame = page.frame_locator("iframe")
        expect(flame.locator('.frame[title^="transformer.onnx "]')).to_have_count(1)
        expect(flame.locator('.frame[title^="Session.run "], .frame[title^="describe_ndframe "]')).to_have_count(0)
        flame.get_by_label("Library internals").check()
        expect(flame.locator('.frame[title^="describe_ndframe "]')).to_have_count(1)


def test_the_views_are_alive_in_a_saved_notebook(tmp_path, browser):
    cells = [
        "%load_ext perflab\nimport time\ndef long(): time.sleep(0.3)\ndef short(): time.sleep(0.1)",
        "%%perflab profile\nlong()\nshort()",
        "%perflab view snakeviz",
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))), "saved.ipynb")
    notebook = execute("saved.ipynb", tmp_path)
    nbformat.write(notebook, "saved.ipynb")

    def use(page):
        flame = page.frame_locator("iframe.perflab-live >> nth=0")
        flame.get_by_label("Search").fill("short")
        expect(flame.locator("#matched")).to_contain_text("% matched")
        use_snakeviz(page.frame_locator("iframe.perflab-live >> nth=1"), "short")

    with offline(browser, HTMLExporter(template_name="basic").from_notebook_node(notebook)[0]) as page:
        use(page)
    (tmp_path / ".jupyter").mkdir()
    NotebookNotary(data_dir=str(tmp_path / ".jupyter")).sign(nbformat.read("saved.ipynb", 4))
    with (
        jupyterlab(tmp_path) as address,
        contextlib.closing(browser.new_page(viewport={"width": 1400, "height": 2000})) as page,
    ):
        page.route(lambda url: not url.startswith(("http://127.0.0.1:", "blob:")), lambda route: route.abort())
        page.goto(address("saved.ipynb"))
        use(page)
