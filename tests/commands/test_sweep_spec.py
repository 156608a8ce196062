"""Sweep files as people save them."""

import json
from pathlib import Path

import pytest

import perflab
from perflab import PerflabError
from perflab.commands.sweep.spec import Reader, read_spec_file
from tests.support.models import RELU, saved

CLEAN = """\
models = ["modèle.onnx"]
shapes = ["x=1x4 y=2", {x = [2, 4]}, "3x4"]
batch = [1, 8]
budget = 0.5
check = false

[variants.default]

[variants.lean]
threads = 1
off = ["ConstantFolding"]
options = {session.disable_prepacking = 1, static = true}
"""
TYPED = """\
Model = " modèle.onnx"
SHAPES = ["x = 1X4, y=2", {x = ["2", "4"]}, [3, 4]]
Batch-Sizes = ["1", 8.0]
Budget = "500ms"
Check = "FALSE"
[[Variants]]
Name = "default"
[[Variants]]
name = "lean"
Threads = "1"
OFF = "ConstantFolding"
Options = {"session.disable_prepacking" = "1", static = "True"}
"""
READ = {
    "models": ["in/modèle.onnx"],
    "shapes": [{"x": (1, 4), "y": (2,)}, {"x": (2, 4)}, {"": (3, 4)}],
    "batch": [1, 8],
    "budget": 0.5,
    "check": False,
    "variants": {
        "default": {},
        "lean": {
            "threads": 1,
            "off": ["ConstantFolding"],
            "options": {"session.disable_prepacking": 1, "static": True},
        },
    },
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("suffix", ["toml", "TOML", "json"])
def test_every_way_of_saving_reads_alike(encoding, newline, suffix):
    text = {"toml": CLEAN, "TOML": TYPED, "json": json.dumps(READ | {"models": ["modèle.onnx"]}, indent=1)}[suffix]
    (path := Path(f"in/grid.{suffix}")).parent.mkdir()
    path.write_bytes(text.replace("\n", newline).encode(encoding))
    assert read_spec_file(path) == READ | {"models": [str(Path("in/modèle.onnx"))]}


def test_a_dict_reads_as_a_file_does():
    assert Reader("the dict").read(READ) == READ


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('models = ["model.onnx"]\nshpes = []', r"'grid.toml', line 2, at shpes: .* Did you mean 'shapes'"),
        ("threads = 1\n[variants.a]\nthreads = 2\n[variants.b]\nthreads = 0", "line 5, at variants.b.threads: .*whole"),
        ("[variants.a]\nthread = 2", "line 2, at variants.a.thread: .*'threads'"),
        ('batch = [1, 2\nmodels = "m"', r"not valid TOML: .*line 2"),
        ('models = ["C:\\models\\m.onnx"]', "single quotes"),
        ("models = [\u201cm.onnx\u201d]", "straight quotes"),
        ('shapes = ["1xfour"]', "line 1, at shapes: Can't read the shape"),
        ("batch = []", "'batch' is empty"),
        ("batch = [1.5]", "whole number"),
        ('model = "a"\nModels = "b"', "line 2, at Models: 'models' is given twice"),
        ("models = [1]", "text in quotes"),
        ('variants = ["fast"]', "table of settings"),
        ('budget = "0,5"', "positive number, not '0,5'"),
        ("", "needs a model"),
        ('models = ["gone.onnx"]', "no model file 'gone.onnx'"),
        (
            'models = "model.onnx"\n[variants.b]\noff = "ConstantFoldng"',
            "variant 'b': .*Did you mean 'ConstantFolding'",
        ),
        (
            f"models = 'gone'\nbatch = {list(range(1, 102))}\nshapes = {list(range(100))}",
            "10,100 rows .* limit of 10,000",
        ),
        ("a = " + "[" * 5000, "limit of 200 levels"),
    ],
    ids=lambda value: value[:30],
)
def test_a_refusal_gives_the_place(text, message):
    saved(RELU)
    Path("grid.toml").write_text(text, "utf-8")
    with pytest.raises(PerflabError, match=message):
        perflab.sweep("grid.toml")


def test_other_refusals():
    Path("grid.toml").write_bytes('models = ["modèle.onnx"]'.encode("cp1252"))
    for spec, options, message in [
        ("grid.toml", {}, "Save it as UTF-8"),
        ("gone.toml", {}, "Can't read 'gone.toml'"),
        ({"models": "m", "bach": 1}, {}, "In the sweep's dict, at bach"),
        ({"models": "m", "batch": range(1, 10**12)}, {}, "limit of 10,000 values"),
        (saved(RELU), {"executor": 4}, "must be an Executor"),
    ]:
        with pytest.raises(PerflabError, match=message):
            perflab.sweep(spec, **options)
