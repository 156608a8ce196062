"""The static views in Firefox: results as HTML, each of their interactive frames, and a report."""

from pathlib import Path

import pytest
from marionette_driver.keys import Keys

import perflab
from tests.support.firefox import firefox
from tests.support.layered import chain, changed, rows, scale_weight
from tests.support.profiles import PROGRAM, counted
from tests.support.results import NAMES, of_every_kind
from tests.support.traces import event, written
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system
HOSTILE = '<</script><img src=x onerror=alert(1)>&amp;"\\N>'


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    with firefox(tmp_path_factory.mktemp("firefox")) as started:
        yield started


def one(driver, selector):
    return driver.find_element("css selector", selector)


def count(driver, selector):
    return driver.execute_script("return document.querySelectorAll(arguments[0]).length", [selector])


def area(element):
    return element.rect["width"] * element.rect["height"]


def search(driver, text):
    one(driver, "#search").send_keys(text)


def show(driver, result):
    Path("page.html").write_text(f"<!DOCTYPE html><meta charset=utf-8>{result._repr_html_()}", "utf-8")
    driver.navigate(Path("page.html").absolute().as_uri())


def enter(driver, frame):
    """It must have taken its still picture's place."""
    assert frame.is_displayed()
    assert driver.execute_script(
        "arguments[0].scrollIntoView(); return !arguments[0].nextElementSibling.offsetHeight", [frame]
    )
    driver.switch_to_frame(frame)


def open_frame(driver, result):
    show(driver, result)
    enter(driver, one(driver, "iframe"))


def test_a_report_fits_the_window_with_every_picture_and_frame_drawn(driver):
    report = perflab.export("report.html", of_every_kind().values(), title=NAMES[0], notes="<img src=x>")
    driver.navigate(report.absolute().as_uri())
    driver.execute_script("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert one(driver, "h1").text == NAMES[0]
    assert set(NAMES) <= set(
        driver.execute_script("return [...document.querySelectorAll('td')].map(each => each.innerText)")
    )
    assert driver.execute_script(
        "return document.images.length && [...document.images].every(each => each.naturalWidth)"
    )
    assert driver.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    assert driver.execute_script("return performance.getEntriesByType('resource').length") == 0
    frames = driver.find_elements("css selector", "iframe")
    assert len(frames) >= 4
    for frame in frames:
        enter(driver, frame)
        assert area(one(driver, "#graph .frame, #lanes[width], #panes svg, #map .tile")) > 0
        driver.switch_to_frame()


def test_the_flame_graph_zooms_and_searches(driver):
    open_frame(driver, counted(file=HOSTILE))
    step, whole = one(driver, '.frame[title^="Model.step "]'), one(driver, "#graph").rect["width"]
    assert step.rect["width"] == pytest.approx(whole * 9 / 16, abs=1)
    assert step.get_attribute("title") == f"Model.step {HOSTILE}:6: 9 s, 56.3%"
    search(driver, "LEAF")
    wait_until(lambda: one(driver, "#matched").text == "75% matched")
    one(driver, '.frame[title^="Model.step "]').click()
    wait_until(lambda: count(driver, ".match") == 1)
    assert one(driver, ".match").rect["width"] == pytest.approx(whole * 6 / 9, abs=1)


def test_the_differential_flame_graph_switches_sides(driver):
    after = counted(PROGRAM.replace("Model().step()", "extra()") + "def extra(): clock.now += 2")
    open_frame(driver, perflab.diff(counted(), after))
    assert one(driver, '.frame[title^="extra "]').value_of_css_property("background-color") == "rgba(213, 60, 40, 0.7)"
    one(driver, '#width option[value="2"]').click()
    wait_until(lambda: count(driver, '.frame[title^="Model.step "]') == 0)


def test_snakeviz_and_the_call_graph_are_drawn(driver):
    open_frame(driver, perflab.view("snakeviz", result := counted()))
    assert area(one(driver, "#container rect")) > 0
    one(driver, '#sv-style-select option[value="sunburst"]').click()
    assert area(one(driver, "#container path")) > 0
    assert not one(driver, "#sv-error-div").is_displayed()

    open_frame(driver, perflab.view("graph", result))
    picture = one(driver, '#picture[style*="width"]')
    fitted = picture.rect
    assert fitted["height"] > 200
    one(driver, "#in").click()
    assert picture.rect["width"] == pytest.approx(1.4 * fitted["width"], abs=1)


def test_the_timeline_names_what_is_under_the_pointer(driver):
    open_frame(driver, perflab.load(written([event("<b>left</b>", 0, 400), event("right", 600, 400)])))
    canvas = one(driver, "#lanes[width]")

    def hover(share):
        x, y = int(canvas.rect["x"] + canvas.rect["width"] * share), int(canvas.rect["y"] + 29)
        driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"}).pointer_move(x, y).perform()
        return one(driver, "#tip").text.split("\n")[0]

    assert [hover(share) for share in (0.2, 0.35, 0.5, 0.8)] == ["<b>left</b>", "<b>left</b>", "", "right"]
    one(driver, "#in").click()
    assert (hover(0.35), hover(0.25)) == ("", "<b>left</b>")


def test_the_treemap_is_searched_and_drills_in(driver):
    open_frame(driver, perflab.size(chain(4, 64), "module"))
    tiles = driver.find_elements("css selector", ".tile[tabindex]")
    assert sum(map(area, tiles)) == pytest.approx(area(one(driver, "#map")), rel=0.03)
    assert count(driver, "#path button") == 1
    search(driver, "BLOCK2")
    wait_until(lambda: count(driver, ".match"))
    one(driver, '.tile[tabindex][title^="block2"]').send_keys(Keys.ENTER)
    wait_until(lambda: count(driver, "#path button") == 2)


def test_a_models_graph_opens_at_the_divergence_and_is_searched(driver):
    result = perflab.layers(source := chain(30), changed(source, scale_weight("w17", 0.5)), inputs=rows(1)[0])
    driver.navigate(result.export("report.html").absolute().as_uri())
    driver.execute_script("document.querySelectorAll('details').forEach(each => each.open = true)")
    enter(driver, one(driver, "iframe"))
    assert area(one(driver, "g.chosen > rect")) > 0
    assert "/block17/MatMul" in one(driver, "#details").text
    search(driver, "block3/matmul" + Keys.ENTER)
    wait_until(lambda: "/block3/MatMul" in one(driver, "#details").text)
