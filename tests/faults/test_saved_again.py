"""Every text format that perflab reads means the same however an editor or Windows has saved it."""

import json
from pathlib import Path

import pytest

import perflab
from perflab.commands.sweep.spec import is_spec_file, read_spec_file
from perflab.engines.protocol import InputSpec
from perflab.graph.files import as_file
from perflab.workloads.inputs.feed import make_feed
from perflab_paddle.pir import Program
from tests.support.models import HEADER, RELU
from tests.support.native import cmake_graph, paddle_files
from tests.support.profiles import counted
from tests.support.traces import event


def spread(value):
    return json.dumps(value, indent=1, ensure_ascii=False)


def exported(ending):
    text = counted(file="café.py").export(f"plain.{ending}").read_text("utf-8")
    return spread(json.loads(text)) if ending.endswith("json") else text


def paddle_program():
    paddle_files("plain", {})
    return spread(json.loads(Path("plain.json").read_text()))


def loaded(path):
    return perflab.load(path).frame.to_csv()


def grid(path):
    assert is_spec_file(path)
    return read_spec_file(path)


def program(path):
    assert not is_spec_file(path)
    return Program(path).main


FORMATS = {
    "export.json": (lambda: exported("json"), loaded),
    "profile.speedscope.json": (lambda: exported("speedscope.json"), loaded),
    "profile.folded": (lambda: exported("folded"), loaded),
    "trace.json": (lambda: spread({"traceEvents": [event("café", 0, 5)]}), loaded),
    "open.json": (lambda: spread([event("café", 0, 5)])[:-1], loaded),
    "grid.toml": (lambda: 'models = ["café.onnx"]\n# A remark.\nbatch = [1, 2]', grid),
    "grid.json": (lambda: spread({"models": ["café.onnx"], "batch": [1, 2]}), grid),
    "inputs.json": (
        lambda: spread({"é": [1, 2]}),
        lambda path: make_feed([InputSpec("é", "float32", (2,))], path, None).values["é"].tolist(),
    ),
    "model.onnxtxt": (lambda: f"{HEADER}\n# A remark.\n{RELU}", lambda path: as_file(path, Path()).read_bytes()),
    "targets.dot": (
        lambda: cmake_graph("plain.dot", {"café": "egg", "b": "octagon"}, [("café", "b")]).read_text("utf-8"),
        lambda path: perflab.size(path).tables["links"].to_csv(),
    ),
    "paddle.json": (paddle_program, program),
}
WAYS = {
    "Notepad": ("utf-8-sig", "\r\n", "{}"),
    "PowerShell": ("utf-16", "\r\n", "{}\n"),
    "big-endian": ("utf-16-be", "\n", "\ufeff{}"),
    "blank lines": ("utf-8", "\n", "\n\n{} \n\n"),
    "an old Mac": ("utf-8", "\r", "{}\n"),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", FORMATS)
def test_it_reads_the_same(name, way):
    (make, read), (encoding, newline, layout) = FORMATS[name], WAYS[way]
    (plain := Path(name)).write_text(text := make(), "utf-8")
    (again := Path(f"Copie de l'été {name.upper()}")).write_text(layout.format(text), encoding, newline=newline)
    assert read(again) == read(plain)


@pytest.mark.parametrize("name", [name for name in FORMATS if name.startswith(("grid", "inputs", "export"))])
def test_a_code_page_is_refused_where_a_wrong_letter_would_matter(name):
    make, read = FORMATS[name]
    Path(name).write_text(make(), "cp1252")
    with pytest.raises(perflab.PerflabError, match="Save it as UTF-8"):
        read(Path(name))
