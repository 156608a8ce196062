"""Markers are planted in the home folder's name, the host's, the data and the source, and looked for in every file."""

import contextlib
import gzip
import importlib
import io
import platform
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

import perflab
from perflab.reports.export import Single, _formats
from tests.support import every_kind
from tests.support.models import saved
from tests.support.results import pdf_text

pytestmark = pytest.mark.frameworks
HOME, HOST, TEXT, NOTE, NUMBER = "home-marker", "host-marker7", "record-marker", "note-marker", 0.7654321
SOURCE = f"""
import paddle, torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = torch.nn.Linear(4, 4)

    def forward(self, x):
        if type(x) is torch.Tensor:
            print(x.tolist())
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, [self.inner(x)])  # {NOTE}

class Layer(paddle.nn.Layer):
    def forward(self, x):
        return paddle.sin(x) * 2  # {NOTE}

def work(rows):
    return sorted(rows * 20000, key=str)

def fail():
    open(__file__ + ".missing")
"""


@pytest.fixture
def private(tmp_path, monkeypatch):
    """The module, in a home folder that is reached through a link."""
    (real := tmp_path / f"real-{HOME}" / "project").mkdir(parents=True)
    (home := tmp_path / HOME).symlink_to(real.parent)
    (real / "private.py").write_text(SOURCE)
    monkeypatch.chdir(real)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setattr(platform, "node", lambda: HOST)
    monkeypatch.syspath_prepend(home / "project")
    yield importlib.import_module("private")
    del sys.modules["private"]


def unpacked(data):
    if data.startswith(b"\x1f\x8b"):
        return gzip.decompress(data)
    if data.startswith(b"%PDF"):
        return pdf_text(data).encode()
    if data.startswith(b"PAR1"):
        return pd.read_parquet(io.BytesIO(data)).to_csv().encode()
    if zipfile.is_zipfile(io.BytesIO(data)):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return b"".join(unpacked(archive.read(name)) for name in archive.namelist())
    return data


def leaks(folder, *more):
    markers = [each.encode() for each in (HOME, HOST, TEXT, str(NUMBER)[:8], *more)] + [
        np.float32(NUMBER).tobytes() * 2
    ]
    files = {file.name: unpacked(file.read_bytes()) for file in Path(folder).iterdir()}
    assert files
    return [(name, marker) for name, data in files.items() for marker in markers if marker in data]


def test_no_converted_model_holds_a_path_a_source_line_or_the_example(private):
    x = np.full((2, 4), NUMBER, np.float32)
    first = perflab.convert(private.Net(), "onnx", x, "out/net.onnx")
    perflab.convert(first, "openvino", output="out/net.xml")
    perflab.convert(perflab.convert(private.Net(), "exported", x, "out/net.pt2"), output="out/again.onnx")
    perflab.convert(perflab.convert(private.Layer(), "paddle", x, "out/layer.json"), output="out/layer.onnx")
    assert leaks("out", NOTE, "private.py") == []
    assert "inner" in set(perflab.ops(first, runs=2).frame["module"])


def test_optimize_drops_the_traces_that_the_users_own_export_left(private):
    import torch

    Path("out").mkdir()
    torch.onnx.export(private.Net().eval(), (torch.ones(2, 4),), verbose=False).save("own.onnx")
    assert NOTE in str(onnx.load("own.onnx"))
    perflab.optimize("own.onnx", output="out/lean.onnx")
    assert leaks("out", NOTE, "private.py") == []


def test_no_format_of_any_kind_holds_the_home_the_host_or_the_data(private):
    every_kind.make()
    rows, feed = [{TEXT: TEXT}], {"x": [[[NUMBER] * 3] * 2]}
    model, here = saved(every_kind.SMALL), Path.cwd()
    perflab.compare({"a": lambda: rows[0], "b": lambda: dict.fromkeys(rows[0], rows), "c": private.fail}, 0.01)
    for mode in ("sample", "calls", "lines", "memory"):
        perflab.profile(lambda: private.work(rows), mode)
    perflab.trace(lambda: private.work(rows), frameworks=False)
    perflab.check(model, perflab.run(model, inputs=feed, budget=0.01), inputs=feed, budget=0.01)
    perflab.sweep({"models": [str(model)], "inputs": feed, "budget": 0.01})
    perflab.optimize(model, inputs=feed, output=here / "lean.onnx")
    perflab.convert(private.Net(), inputs=np.full((2, 4), NUMBER, np.float32))
    tuned = perflab.tune(model, samples=[feed], budget=1, engine="onnxruntime", threads=1, output=here / "fast.onnx")
    perflab.size(here / "new.whl")
    results = [perflab.load(id) for id in perflab.runs()["id"]]
    for ending, form in _formats().items():
        if isinstance(form, Single):
            for result in (each for each in results if each.kind == form.kind):
                with contextlib.suppress(perflab.PerflabError):
                    result.export(f"out/{result.id}{ending}")
        elif ending not in (".htm", ".markdown"):
            perflab.export(f"out/all{ending}", results)
    assert leaks("out") == []
    exec(tuned.meta["code"], made := {})
    assert made["run"]({"x": np.ones((1, 2, 3), np.float32)})[0].shape == (1, 6)
