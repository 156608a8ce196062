"""The variables and files that the examples in the docs take for granted. This runs in the examples' kernel."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np

import perflab
from perflab.commands.sweep import sweeping
from perflab.core import checks
from tests.support.decoders import decoder

WITH_FRAMEWORKS = ("README", "conversion", "engines", "operators", "size", "sweeps", "timeline")
_PROJECT = """cmake_minimum_required(VERSION 3.16)
project(infer CXX)
add_library(autograd SHARED a.cc)
add_library(ops SHARED a.cc)
add_library(infer SHARED a.cc)
target_link_libraries(ops autograd)
target_link_libraries(infer ops)
"""


class Model:
    def forward(self, sentences):
        return [sorted(sentence) for sentence in sentences]


def set_up(page, variables, brief):
    """With `brief`, the examples only have to run. Without it, their outputs are for the reader."""
    if brief:
        _shorten()
    if page == "README":
        # It takes nothing for granted. But with a brief budget, `quantize` may prove no gain and write no file.
        if brief:
            perflab.example("small.onnx")
        return
    model, feed = Model(), dict.fromkeys(("input_ids", "attention_mask"), np.ones((1, 64), "int64"))
    words = [str(number) for number in range(1000)]
    variables |= {"perflab": perflab, "np": np, "json": json, "model": model, "encode": model.forward, "feed": feed}
    variables |= {"sentences": words, "words": words, "xs": list(range(1000)), "loader": [[1, 2]] * 6}
    for name in ("model", "m", "new", "small", "large"):
        perflab.example(f"{name}.onnx")
    for name in ("script", "module", "train"):
        Path(f"{name}.py").write_text("import perflab\nfor _ in range(6): perflab.step()")
    _write_samples(4 if brief else 200)
    for name in ("before", "after"):
        if page == "operators":
            perflab.ops("model.onnx", runs=2, name=name)
        else:
            variables["r"] = perflab.profile(lambda: model.forward(words), "calls", name=name)
    variables["r"] = baseline = perflab.profile(lambda: sorted(words), "calls", name="baseline")
    if page == "results":
        baseline.id = "3f2a9c01d4e7"
        perflab.load(baseline.export("baseline.json"))
        for name in ("run", "worker-1", "worker-2"):
            baseline.export(f"{name}.prof")
    if page == "timeline":
        _make_networks(variables, with_paddle=False)
        variables["train"] = lambda batch: variables["net"](variables["x"])
        for name in ("onnxruntime_profile.json", "rank0.trace.json.gz", "rank1.trace.json.gz"):
            Path(name).write_text('[{"ph": "X", "name": "work", "ts": 0, "dur": 5, "pid": 1, "tid": 1}]')
    if page == "profiling":
        variables["onnxruntime"] = __import__("onnxruntime")
    if page == "tuning":
        session = __import__("onnxruntime").InferenceSession("model.onnx")
        requests = [dict(np.load(file)) for file in Path("real").iterdir()]
        variables |= {"pipeline": lambda request: session.run(None, request), "requests": requests}
    if page == "language":
        _make_decoder(brief)
    if page == "passes":
        variables["onnx_ir"] = __import__("onnx_ir")
    if page == "size":
        _build_libraries()
    if page in ("conversion", "engines", "operators"):
        _make_networks(variables, with_paddle=page != "operators")


def _shorten():
    """Races get a brief budget, and a sweep measures its first point."""
    positive, lay_out = checks.positive, sweeping.lay_out

    def first_point(*arguments, **keywords):
        points, payloads = lay_out(*arguments, **keywords)
        return points[:1], payloads

    checks.positive = lambda name, value, **rest: positive(name, 0.1 if name == "budget" else value, **rest)
    sweeping.lay_out = first_point


def _write_samples(count):
    os.mkdir("real")
    rng = np.random.default_rng(0)
    for number in range(count):
        ids = rng.integers(1, 100, (1, rng.integers(16, 129)))
        np.savez(f"real/{number}.npz", input_ids=ids, attention_mask=np.ones_like(ids))


def _make_decoder(brief):
    if brief:
        decoder(name="decoder.onnx")
    else:
        perflab.convert("hf://HuggingFaceTB/SmolLM2-135M-Instruct", output="decoder.onnx")


def _build_libraries():
    Path("CMakeLists.txt").write_text(_PROJECT)
    Path("a.cc").write_text("namespace paddle::dialect { int Grad(int x) { return x + 1; } }")
    for step in (["-B", "build", "--graphviz=build/targets.dot"], ["--build", "build"]):
        subprocess.run(["cmake", *step], check=True, capture_output=True)
    for folder in (".", "old", "new"):
        os.makedirs(folder, exist_ok=True)
        shutil.copy("build/libinfer.so", folder)


def _make_networks(variables, with_paddle):
    import torch

    variables |= dict.fromkeys(("net", "module"), torch.nn.Linear(4, 2).eval()) | {"x": torch.ones(2, 4)}
    if with_paddle:
        import paddle

        layer, specs = paddle.nn.Linear(4, 2), [paddle.static.InputSpec([None, 4])]
        paddle.jit.save(layer, "model", input_spec=specs)
        variables |= {"paddle": paddle, "layer": layer, "specs": specs}
