import os
import re
from pathlib import Path

import psutil
import pytest

import perflab
from perflab import PerflabError
from tests.support.profiles import counted

HOSTILE = '</script><img src=x onerror=alert(1)>&amp;"\\N@@callees@@'


@pytest.mark.system
@pytest.mark.parametrize("shape", ["wide", "deep", "long names"])
def test_the_default_output_of_10000_functions_is_small(shape):
    def name(number):
        return f"f{number}{'<é&>' * 40 * (shape == 'long names')} (package/module_{number}.py:1)"

    stacks = [[0, n] for n in range(10_000)] if shape == "wide" else [range(n, n + 50) for n in range(0, 10_000, 50)]
    Path("big").write_text("".join(f"{';'.join(map(name, stack))} 5\n" for stack in stacks), "utf-8")
    result = perflab.load("big")
    assert len(result.frame) == 10_000
    assert len(result._repr_html_().encode()) + len(repr(result).encode()) < 300_000
    assert "narrowest frames are left out" in result._repr_html_()
    assert shape == "long names" or "left out" not in perflab.view("flame")._repr_html_()


def test_without_scripts_and_frames_the_flame_graph_is_still_there():
    html = counted()._repr_html_()
    stripped = re.sub(r"<(iframe|style).*?</\1>", "", html, flags=re.DOTALL)
    assert 'title="Model.step program.py:6: 9.00 s, 56.2%"' in stripped
    assert "display:none" not in stripped
    assert "<script" not in html


def test_the_dot_file_has_the_hot_path_in_red():
    dot = counted().export("g.dot").read_text()
    names = dict(re.findall(r'^\t(\d+) \[.*label="([\w.]+)', dot, re.MULTILINE))
    calls = re.findall(r'(\d+) -> (\d+) \[.*? color="(#\w+)"', dot)
    assert {(names[a], names[b]): colour == "#ff0000" for a, b, colour in calls} == {
        ("main", "Model.step"): True,
        ("Model.step", "leaf"): True,
        ("main", "leaf"): False,
    }
    assert r"leaf\nprogram.py:2\n75% (self 75%), 12.0 s\n4 calls" in dot


def test_without_graphviz_there_is_still_dot(monkeypatch):
    monkeypatch.setenv("PATH", "")
    shown = repr(perflab.view("graph", counted()))
    assert all(words in shown for words in ("digraph", "apt install graphviz", "main → Model.step → leaf"))
    with pytest.raises(PerflabError, match="apt install graphviz"):
        counted().export("g.svg")


@pytest.mark.skipif(os.name == "nt", reason="no shell scripts")
@pytest.mark.parametrize(
    ("script", "error", "words"),
    [
        ("echo no fonts >&2; exit 1", PerflabError, "Graphviz failed: no fonts"),
        ("kill -INT $PPID; exec sleep 100", KeyboardInterrupt, None),
    ],
)
def test_graphviz_that_fails_or_is_interrupted_leaves_nothing(tmp_path, monkeypatch, script, error, words):
    (program := tmp_path / "dot").write_text(f"#!/bin/sh\necho $$ >pid; cat >/dev/null; {script}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(error, match=words):
        counted().export("g.svg")
    assert not psutil.pid_exists(int(Path("pid").read_text()))
    assert not Path("g.svg").exists()


def test_names_stay_text():
    result = counted(file=f"<{HOSTILE}>")
    for html in (result._repr_html_(), result.export("p.snakeviz.html").read_text("utf-8")):
        assert "onerror=alert" in html
        assert "<img src=x" not in html
