import pytest

import perflab
from perflab.commands.trace.boxes import drawing
from perflab.render.view import Table
from perflab.render.views import view_of
from tests.support.traces import Clocked, event, written


def crowded(count):
    events = [event(f"op {n}" + "x" * 200, n // 4 * 10 + n % 4, 9 - 2 * (n % 4), tid=n // 4 % 3) for n in range(count)]
    return perflab.load(written([*events, event("long", 0, count, tid=9)]))


def test_a_large_trace_stays_small_and_every_event_is_in_some_box():
    result = crowded(30_000)
    boxes = drawing(result, 500).boxes
    assert len(boxes) <= 500
    assert boxes["count"].sum() == 30_001
    assert boxes["busy_s"].sum() == pytest.approx(result.tables["events"]["duration_s"].sum())
    assert boxes.loc[boxes["name"] == "long", "count"].tolist() == [1]
    html = result._repr_html_()
    assert len(html) < 300_000
    assert "Short events are merged" in html


def test_the_time_between_cycles_is_cut_out():
    with Clocked(perflab.schedule(wait=1, record=1, repeat=2)) as t:
        for _ in range(4):
            t.work("work", 1)
            t.step()
    drawn = drawing(t.result, 100)
    assert drawn.boxes["left"].tolist() == pytest.approx([0, 1.03, 0, 1.03])
    assert list(drawn.boxes["name"]) == ["step 1", "step 3", "work", "work"]


def test_what_is_not_drawn_is_said():
    events = [event("deep", n, 100 - 2 * n) for n in range(20)] + [event("wide", 0, 1, tid=n) for n in range(2, 40)]
    note = drawing(perflab.load(written(events)), 100).note
    assert note == "The 24 busiest of 39 threads are drawn. Events more than 12 deep are not drawn."


@pytest.mark.filterwarnings("error")
def test_names_stay_text_in_every_format():
    nasty = "</script><img src=x> $\\frac$ 名"
    result = perflab.load(written([event(nasty, 0, 10, cat=nasty, tid=nasty), event("instant", 3, 0)]))
    html = result._repr_html_()
    assert "<img src=x" not in html
    assert html.count("&lt;/script&gt;\n") == 2, "only the page's own scripts end"
    assert 'src="data:image/png' in html
    assert "<img src=x" not in result.export("report.html").read_text("utf-8")
    assert "&lt;img" in result.export("report.md").read_text("utf-8")


def test_an_empty_trace_says_what_to_do():
    result = perflab.trace(lambda: None)
    assert "Mark code with perflab.span" in result._repr_html_()
    with pytest.raises(perflab.PerflabError, match="nothing to plot"):
        result.plot()


@pytest.mark.parametrize("operators", [0, 1])
def test_spans_stay_open_and_have_the_colours_of_their_names(operators):
    with Clocked() as t:
        for name, category in [("read", "data"), ("split", "user"), ("join", "user"), ("read", "data")]:
            t.work(name, 1, category)
        for _ in range(operators):
            t.work("mm", 1, "operator")
    tables = [each for each in view_of(t.result).blocks if isinstance(each, Table)]
    assert {each.columns[0].title for each in tables if not each.title or not each.folded} == {"span", "phase"}
    drawn = drawing(t.result, 100)
    assert drawn.boxes["colour"].nunique() == 3 + operators
    assert dict(drawn.legend) == dict(zip(drawn.boxes["name"], drawn.boxes["colour"], strict=True))


def test_a_short_event_with_a_name_of_its_own_keeps_its_box():
    events = [event("common", 10 * n, 9) for n in range(2000)] + [event("rare", 5001, 1)]
    boxes = drawing(perflab.load(written(events)), 100).boxes
    assert boxes.loc[boxes["name"] == "rare", "count"].tolist() == [1]


def test_dropped_events_are_in_the_headline_of_the_trace_its_plot_and_its_diff():
    def traced(limit):
        return perflab.trace(lambda: [perflab.span("s")(int)() for _ in range(9)], limit=limit, frameworks=False)

    with pytest.warns(perflab.PerflabWarning):
        cut, whole = traced(4), traced(99)
    for result in (cut, perflab.diff(whole, cut), perflab.diff(cut, whole)):
        assert "5 later ones were dropped" in view_of(result).lead
    assert "5 later ones were dropped" in " ".join(each.get_text() for each in cut.plot().texts)
    assert (view_of(whole).doubts, whole.plot().texts) == ((), [])
