import importlib
import itertools
import re
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import perflab
from perflab.commands.profile.explorer import function_source
from perflab.core import units
from perflab.core.findings import caveats
from perflab.render.views import view_of
from perflab.store.entries import headlines_of
from tests.support.clicking import click, controls, error_in, fill, markup_of, text_of
from tests.support.results import of_every_kind

PROGRAM = """\
import functools

def leaf(n):
    return sum(range(n))  # <b>

@functools.partial
def middle():
    return leaf(10) + leaf(20)

def top():
    return middle() + leaf(30)
"""


@pytest.fixture
def program(monkeypatch):
    Path("explored.py").write_text(PROGRAM)
    monkeypatch.syspath_prepend(Path.cwd())
    yield importlib.import_module("explored")
    del sys.modules["explored"]


def test_a_profile_is_sorted_filtered_and_followed_to_the_source(program):
    view = perflab.dashboard(perflab.profile(program.top, "calls"))
    click(view, "function")
    assert list(view.frame["function"]) == ["leaf", "middle", "sum", "top"]
    click(view, "function ▲")
    assert list(view.frame["function"]) == ["top", "sum", "middle", "leaf"]
    fill(view, "Filter", "EXPLORED le")
    assert list(view.frame["function"]) == ["middle", "leaf"]
    assert list(view.frame) == list(view.result.frame)
    click(view, "leaf")
    assert dict(zip(view.callers["function"], view.callers["calls"], strict=True)) == {"middle": 2, "top": 1}
    assert list(view.callees["function"]) == ["sum"]
    assert "3 def leaf(n): 4 return sum(range(n)) # <b>" in text_of(view)
    assert "# <b>" not in markup_of(view)
    assert "Callers of leaf" in repr(view)
    click(view, "middle", 1)
    assert "6 @functools.partial 7 def middle():" in text_of(view)
    Path("explored.py").write_text("\n\n\n" + PROGRAM)
    click(view, "middle")
    assert "has changed since" in text_of(view)
    fill(view, "Filter", "(")
    assert view.frame.empty
    assert not error_in(view)


def test_source_has_the_figures_of_its_lines_where_the_profile_has_them(program):
    result = perflab.profile(program.top, "lines", functions=[program.leaf])
    table = function_source(result, SimpleNamespace(file="explored.py", line=3, function="leaf"))
    assert {column.title: column.cells[-1].text for column in table.columns}["hits"] == "3"


def test_a_memory_profile_is_in_bytes():
    def hoard():
        return bytearray(10**7)

    view = perflab.dashboard(perflab.profile(hoard, "memory"))
    click(view, "own memory")
    assert view.frame["function"][0] == "hoard"
    assert "10.0 MB of its own" in text_of(view)


def test_operators_are_grouped_and_drilled_into():
    result = of_every_kind()["ops"]
    nodes, view = result.frame, perflab.dashboard(result)
    assert view.frame["share"].sum() == pytest.approx(1)
    click(view, "operator")
    click(view, "MatMul")
    assert set(view.frame["node"]) == set(nodes.loc[nodes["op"] == "MatMul", "node"])
    fill(view, "Group by", "module")
    click(view, "encoder")
    assert set(view.frame["module"]) == {"encoder/layer.0", "encoder/layer.1"}
    click(view, "encoder/layer.1")
    inside = nodes[(nodes["op"] == "MatMul") & nodes["module"].str.startswith("encoder/layer.1")]
    assert view.frame["total_s"].sum() == pytest.approx(inside["total_s"].sum())
    click(view, "encoder/layer.1/attention")
    assert "node" in view.frame
    click(view, "All operators /")
    assert set(view.frame["op"]) == set(nodes["op"])
    assert not controls(view, "MatMul /")
    fill(view, "Filter", "softmax")
    assert list(view.frame["op"]) == ["Softmax"]
    fill(view, "Filter", "no such")
    assert view.frame.empty
    assert not error_in(view)


def test_every_kind_opens_alone_and_has_a_figure_for_its_trend():
    for topic, result in of_every_kind().items():
        view = perflab.dashboard(result)
        assert not error_in(view), topic
        assert len(view.frame)
        assert result.id in text_of(view)
        assert result.id in view._repr_mimebundle_()["text/html"]
        assert "<script>" not in re.sub(r'srcdoc="[^"]*"', "", markup_of(view))
        assert bool(headlines_of(result)) == (result.kind != "diff")


def test_a_size_has_its_treemap_and_all_its_rows(transformer):
    result = perflab.size(transformer, by="weight")
    view = perflab.dashboard(result)
    assert "<iframe" in markup_of(view)
    assert "<iframe" not in view._repr_mimebundle_()["text/html"]
    assert len(view.frame) == len(result.frame) > 12
    click(view, "in the file")
    click(view, "in the file ▼")
    assert view.frame["file_bytes"].is_monotonic_increasing
    name = result.frame["label"][0]
    fill(view, "Filter", name.upper())
    assert all(name in label for label in view.frame["label"])
    click(view, name)
    assert f"Its whole name: {name}" in text_of(view)


def test_a_sweep_is_drawn_on_the_chosen_axes_and_the_others_are_held():
    points = itertools.product(["x=8", "x=64"], [1, 4], ["baseline", "one thread"])
    frame = pd.DataFrame(points, columns=["shape", "batch", "variant"]).assign(model="m", host="h", verdict="same")
    figures = ["median_s", "ratio", "ratio_low", "ratio_high", "items_per_s", "max_error", "peak_rss_bytes"]
    frame = frame.assign(**dict.fromkeys(figures, frame.index + 1.0))
    meta = {"axes": ["shape", "batch", "variant"], "variants": {}}
    view = perflab.dashboard(perflab.Result("sweep", "grid", {"summary": frame, "hosts": frame[["host"]][:1]}, meta))
    assert list(view.frame["median_s"]) == [1, 2, 3, 4]
    assert "median by batch" in text_of(view)
    drawn = re.findall(r"base64,[^\"]+", markup_of(view))
    fill(view, "shape", "x=64")
    assert list(view.frame["median_s"]) == [5, 6, 7, 8]
    assert re.findall(r"base64,[^\"]+", markup_of(view)) != drawn
    fill(view, "Across", "shape")
    fill(view, "Up", "items_per_s")
    fill(view, "A line for each", "batch")
    fill(view, "variant", "one thread")
    assert list(view.frame["median_s"]) == [2, 4, 6, 8]
    assert "items/s by shape" in text_of(view)
    assert not error_in(view)


def test_every_explorer_has_the_headline_and_the_warnings(transformer):
    made = [of_every_kind()[topic] for topic in ("profile", "ops", "trace")]
    for result in (*made, perflab.size(transformer), perflab.sweep(transformer, batch=[1, 2], budget=1e-4)):
        warned = replace(
            result, findings=caveats("odd", "Do not trust this."), meta=result.meta | {"raised": "OSError"}
        )
        view = perflab.dashboard(warned, "explore")
        for text in (text_of(view), " ".join(repr(view).split())):
            assert text.count("Do not trust this.") == 1, result.kind
            assert "".join(view_of(warned).lead.replace("`", "").split()) in "".join(text.replace("`", "").split())
        assert "raised OSError" in view_of(warned).lead


def test_operators_times_are_said_to_be_profiled_and_a_profile_has_its_flame_graph():
    result = of_every_kind()["ops"]
    plain = units.seconds(result.tables["variants"]["unprofiled_s"][0])
    assert f"with the profiler, and {plain} without." in text_of(perflab.dashboard(result))
    view = perflab.dashboard(of_every_kind()["profile"])
    assert markup_of(view).count("<iframe") == 1
    assert "Callers are above their callees" in view._repr_mimebundle_()["text/html"]
