"""`view graph` on models and results. tests/system/test_graph_page.py clicks in it."""

import itertools
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import perflab
from perflab import PerflabError
from perflab.commands.view.folding import WIDTH, fold, lay_out
from perflab.commands.view.graph_parts import comparisons
from tests.support import clicking
from tests.support.layered import chain, changed, scale_weight
from tests.support.models import saved

VIEWS = """m (float[N,6] x) => (float[N,6] y) <int64[3] a = {-1,3,2}, int64[2] b = {-1,6}>
    { r = Relu(x) s = Reshape(r, a) t = Reshape(s, b) i = Identity(t) y = Exp(i) }"""


@given(st.lists(st.lists(st.sampled_from("abc"), max_size=3).map("/".join), max_size=200))
def test_folding_keeps_each_node_once_in_groups_of_a_readable_size(modules):
    root = fold(modules, ["Relu"] * len(modules))
    assert sorted(root.rows) == list(range(len(modules)))
    assert all(len(group.members) <= 40 for group in root.walk())


@given(st.sets(st.tuples(st.integers(0, 7), st.integers(0, 7)).filter(lambda pair: pair[0] != pair[1]), max_size=14))
def test_no_two_boxes_overlap_even_where_modules_feed_each_other(links):
    points, routes = lay_out(8, tuple(sorted(links)))
    assert set(routes) == links
    assert all(a[0] != b[0] or abs(a[1] - b[1]) >= WIDTH for a, b in itertools.combinations(points, 2))
    if all(a < b for a, b in links):
        assert all(points[a][0] < points[b][0] for a, b in links)


def test_a_model_is_folded_by_module_and_has_a_still_picture():
    result = perflab.view("graph", chain(30))
    product = result.frame.set_index("node").loc["/block7/MatMul"]
    assert (product["module"], product["precision"]) == ("block7", "float32")
    assert "[64,64]" in product["shapes"]
    assert "60 nodes" in repr(result)
    assert "data:image/png" in result._repr_html_()


def test_a_result_of_ops_has_each_nodes_time():
    profile = perflab.ops(chain(3), runs=2, level="none")
    graph = perflab.view("graph", profile).frame
    assert graph.loc[graph["op"] == "MatMul", "time_s"].notna().tolist() == [True] * 3
    assert "<iframe" in Path(profile.export("ops.html")).read_text("utf-8")


@pytest.mark.parametrize("command", ["optimize", "run"])
def test_a_toggle_shows_what_it_changed(command):
    source, variants = saved(VIEWS), {"as it is": {}, "lean": {"on": "fuse_reshapes,drop_noop_views"}}
    result = (
        perflab.optimize(source) if command == "optimize" else perflab.run(source, variants, level="none", budget=1e-4)
    )
    before, after = comparisons(perflab.view("graph", result).frame)[0]
    assert before.frame.query("change == 'removed'")["op"].tolist() == ["Reshape", "Reshape", "Identity"]
    assert set(after.frame["change"]) == {""}
    assert "3 nodes removed" in repr(perflab.last())


def test_a_model_that_has_changed_is_not_drawn_for_an_old_result():
    result = perflab.run(source := chain(2), budget=1e-4)
    result.tables.pop("graph", None)
    changed(source, scale_weight("w0", 2), source)
    with pytest.raises(PerflabError, match="not at hand or has changed"):
        perflab.view("graph", result)


def test_a_result_with_no_model_is_refused():
    with pytest.raises(PerflabError, match="A result of time has no graph"):
        perflab.view("graph", perflab.time(list, 1e-3))


def test_the_dashboard_opens_it():
    view = perflab.dashboard(perflab.layers(chain(2)))
    assert "<iframe" not in clicking.markup_of(view)
    clicking.click(view, "Show the graph")
    assert "<iframe" in clicking.markup_of(view)
    clicking.click(view, "Hide the graph")
    assert "<iframe" not in clicking.markup_of(view)
