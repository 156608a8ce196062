"""A model's graph in a report, in a browser with no network."""

import contextlib

import onnx
import pytest

import perflab
from tests.support.layered import chain, changed, rows, scale_weight
from tests.support.models import saved

pytestmark = pytest.mark.system


@contextlib.contextmanager
def opened(browser, result):
    page, requests, complaints = browser.new_page(viewport={"width": 1200, "height": 1000}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", complaints.append)
    page.goto(address := result.export("report.html").absolute().as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    page.locator("iframe").scroll_into_view_if_needed()
    (frame := page.frame_locator("iframe")).locator("svg").first.wait_for()
    yield frame
    page.close()
    assert (requests, complaints) == ([address], [])


def test_a_node_among_five_thousand_is_found_and_described(browser):
    made = onnx.load(source := chain(2500, 4))
    made.graph.node[4001].name = name = "/block2000/<img src=x onerror=alert(1)></script>"
    onnx.save(made, source)
    with opened(browser, perflab.view("graph", source)) as frame:
        assert frame.locator("g.node, g.group").count() < 100
        frame.get_by_label("Find a node").fill("ONERROR")
        assert frame.locator("#found").inner_text() == "1 found"
        frame.get_by_label("Find a node").press("Enter")
        assert name in frame.locator("#details").inner_text()
        frame.get_by_role("button", name="/block2000/MatMul").click()
        assert "float32[4,4]" in frame.locator("#details").inner_text()
        before = float(frame.locator("svg").get_attribute("width"))
        frame.get_by_label("Zoom in").click()
        assert float(frame.locator("svg").get_attribute("width")) == pytest.approx(1.4 * before)
        frame.get_by_role("button", name="Fold all").click()
        frame.locator("g.group > rect").first.click()
        assert frame.locator("g.open").count() == 1


def test_the_graph_of_layers_opens_at_the_divergence(browser):
    result = perflab.layers(source := chain(30), changed(source, scale_weight("w17", 0.5)), inputs=rows(1)[0])
    with opened(browser, result) as frame:
        assert "/block17/MatMul" in frame.locator("#details").inner_text()
        assert frame.locator("#measure").input_value() == "error"
        assert frame.locator("g.chosen > rect").get_attribute("fill").startswith("rgba(235")


def test_a_passs_changes_stand_side_by_side(browser):
    source = saved("m (float[N,4] x) => (float[N,4] y) { i = Identity(x) y = LeakyRelu<alpha = 0.25>(i) }")
    with opened(browser, perflab.view("graph", perflab.optimize(source))) as frame:
        assert frame.locator(".pane > b").all_inner_texts() == ["before", "after"]
        frame.get_by_role("button", name="Next change").click()
        assert all(word in frame.locator("#details").inner_text() for word in ("Identity", "removed"))
        frame.locator(".pane").last.locator("g.node", has_text="LeakyRelu").locator("rect").click()
        assert "0.25" in frame.locator("#details").inner_text()
