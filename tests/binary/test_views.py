import html

import pytest

import perflab
from perflab.cli import main
from perflab.commands.size.pictures import treemap_block
from tests.support.native import object_file, rows

pytestmark = pytest.mark.usefixtures("one_process")


def test_long_names_are_cut_for_display_only_and_stay_text():
    name = "</script><img src=x>$_$" + "long" * 15_000
    result = perflab.size(object_file("a.o", {name: 500_000}), by="symbol")
    assert name in rows(result)
    assert name in rows(perflab.load(result.id))
    shown, page = result._repr_html_(), treemap_block(result).page()
    assert max(len(repr(result)), len(shown), len(page)) < len(name)
    assert "<img" not in shown + page
    assert html.escape(name[:20]) in shown
    assert result.plot()._repr_png_()


def test_the_static_view_has_bars_and_the_treemap_needs_no_network(native):
    result = perflab.size(native / "x86_64.so")
    block = treemap_block(result)
    assert {".rodata", "table"} <= {box.label for box in block.fallback.boxes}
    assert sum(box.width for box in block.fallback.boxes if box.depth == 0) <= 1
    assert "http:" not in block.page().replace("http-equiv", "")
    assert "default-src 'none'" in block.page()


def test_the_graph_is_drawn_with_sizes_on_its_nodes(native):
    result = perflab.size(native / "app/bin/rpath.so", why="libleaf.so.1")
    texts = {text.get_text() for text in result.plot("graph").axes[0].texts}
    assert {
        "libgone.so\nnot found",
        f"libmiddle.so\n{(native / 'app/lib/libmiddle.so').stat().st_size / 1000:.2f} kB",
    } < texts
    assert 'alt="Who pulls in what"' in result._repr_html_()
    with pytest.raises(perflab.PerflabError, match="has no graph"):
        perflab.size(native / "gnu.a").plot("graph")


def test_the_program_takes_groups(native, capsys):
    assert main(["size", str(native / "x86_64.so"), "--group", "backward=Grad|Vjp", "--by", "group"]) == 0
    assert "backward" in capsys.readouterr().out
    assert rows(perflab.last(), "symbols")["backward"] == 2
