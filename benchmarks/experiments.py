"""`tune` and `ablate` on real models. What they say is measured again outside perflab."""

import contextlib
import itertools
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import perflab
from benchmarks import models
from benchmarks.figure import Figure, trials
from benchmarks.outside import Timings
from tests.support.errors import max_error

_LEVELS = ("DISABLE_ALL", "ENABLE_BASIC", "ENABLE_EXTENDED", "ENABLE_ALL")
_FINALISTS = 3
Inputs = dict[str, Any]


def measure(scale: float) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield from _figures(scale)


def _figures(scale: float) -> Iterator[Figure]:
    yield from lossy_tuning(scale)
    yield from ablation(scale)
    yield from exact_tuning("MiniLM", models.minilm(), tokens(), scale)
    yield from exact_tuning("Piper", models.piper(), phonemes(), scale)
    yield from exact_tuning("DINOv2-small", models.dinov2(Path("dinov2.onnx")), image(), scale)
    yield from exact_tuning("LeViT", models.levit(Path("levit.onnx")), image(), scale)


def tokens() -> Inputs:
    ids = np.random.default_rng(0).integers(1000, 30000, (1, 64))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def phonemes() -> Inputs:
    ids = np.random.default_rng(0).integers(1, 100, (1, 24))
    return {"input": ids, "input_lengths": np.array([24]), "scales": np.array([0, 1, 0], "f")}


def image() -> Inputs:
    return {"pixel_values": np.random.default_rng(0).standard_normal((1, 3, 224, 224), "f")}


def lossy_tuning(scale: float) -> Iterator[Figure]:
    model = models.minilm()
    np.savez("inputs.npz", **tokens())
    results = [perflab.tune(model, 0.15, 30, tokens(), output=f"{n}.onnx") for n in range(trials(3, scale))]
    codes = {str(n): each.meta["code"] for n, each in enumerate(results)}
    timings = Timings({"default": _onnxruntime(model), **codes}, 6, 30)
    gains = [timings.ratio("default", name) for name in codes]
    error = max(max_error(timings.outputs["default"], timings.outputs[name]) for name in codes)
    winners = "; ".join(dict.fromkeys(each.frame["variant"][0] for each in results))
    took = max(each.meta["wall_s"] for each in results)
    measured = f"{'; '.join(map(str, gains))}; error up to {error:.2g}, in up to {took:.0f} s ({winners})"
    met = min(gain.value for gain in gains) >= 1.4 and error <= 0.15
    yield Figure("MiniLM in 30 s at a tolerance of 0.15: speed-up", measured, "at least 1.4", met)


def exact_tuning(title: str, model: Path, inputs: Inputs, scale: float) -> Iterator[Figure]:
    np.savez("inputs.npz", **inputs)
    result = perflab.tune(model, inputs=inputs, output="tuned.onnx")
    grid = _grid(model, inputs)
    rough = Timings(grid, 1, 8)
    plain = next(iter(grid))
    right = [name for name, found in rough.outputs.items() if max_error(rough.outputs[plain], found) <= 1e-4]
    finalists = sorted(right, key=lambda name: rough.ratio(name, plain).value)[:_FINALISTS]
    codes = {"tuned": result.meta["code"], "default": _onnxruntime(model), **{name: grid[name] for name in finalists}}
    timings = Timings(codes, trials(6, scale), 10)
    best = min(finalists, key=lambda name: timings.ratio(name, "default").value)
    gain, gap = timings.ratio("tuned", "default"), timings.ratio("tuned", best)
    winner = result.frame["variant"][0]
    not_slower = gain.value <= 1 or winner == result.meta["default"]
    yield Figure(f"{title}: the answer's time over the default's", f"{gain}, for {winner}", "at most 1", not_slower)
    yield Figure(f"{title}: over the grid's best", f"{gap}, against {best}", "at most 1.05", gap.value <= 1.05)


def ablation(scale: float) -> Iterator[Figure]:
    model = models.minilm()
    np.savez("inputs.npz", **tokens())
    result = perflab.ablate(model, tokens(), budget=120)
    rows = result.frame.set_index("pass")
    theirs = list(rows.index[rows["owner"] == "onnxruntime"])
    codes = {"default": _onnxruntime(model), **{name: _onnxruntime(model, off=[name]) for name in theirs}}
    timings = Timings(codes, trials(12, scale), 20)
    worth = {name: timings.ratio(name, "default") for name in theirs}
    large = [name for name, ratio in worth.items() if abs(ratio.value - 1) >= 0.05]
    said = [f"{name} {worth[name]}: {rows.loc[name, 'verdict']} at {rows.loc[name, 'ratio']:.2f}" for name in large]
    rest = max((abs(worth[name].value - 1) for name in theirs if name not in large), default=0)
    measured = f"{'; '.join(said) or 'none'}; the other {len(theirs) - len(large)} are worth up to {rest:.1%}"
    decided = all(rows.loc[name, "verdict"] == ("slower" if worth[name].value > 1 else "faster") for name in large)
    title = f"`ablate` on MiniLM in {result.meta['wall_s']:.0f} s: verdicts on passes worth 5%"
    yield Figure(title, measured, "all, in 120 s", decided and result.meta["wall_s"] <= 120 if large else None)


def _grid(model: Path, inputs: Inputs) -> dict[str, str]:
    grid = {}
    for threads, shapes in itertools.product((1, 2), ("dynamic", "static")):
        fixed = inputs if shapes == "static" else {}
        for level in _LEVELS:
            name = f"onnxruntime, {level.lower().removeprefix('enable_')}, {threads} thread(s), {shapes}"
            grid[name] = _onnxruntime(model, level, threads, fixed)
        grid[f"OpenVINO, {threads} thread(s), {shapes}"] = _openvino(model, threads, fixed)
    return grid


def _onnxruntime(
    model: Path, level: str = "ENABLE_ALL", threads: int = 0, fixed: Inputs | None = None, off: Sequence[str] = ()
) -> str:
    import onnx

    declared = onnx.load(model).graph.input if fixed else ()
    sizes = {
        dim.dim_param: size
        for each in declared
        for dim, size in zip(each.type.tensor_type.shape.dim, (fixed or {})[each.name].shape, strict=True)
        if dim.dim_param
    }
    return f"""
import onnxruntime as ort
options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_{level}
options.intra_op_num_threads = {threads}
for name, size in {sizes}.items():
    options.add_free_dimension_override_by_name(name, size)
session = ort.InferenceSession({os.fspath(model)!r}, options, disabled_optimizers={list(off)})
run = lambda inputs: session.run(None, inputs)
"""


def _openvino(model: Path, threads: int, fixed: Inputs) -> str:
    shapes = {name: list(value.shape) for name, value in fixed.items()}
    return f"""
import openvino as ov
model = ov.Core().read_model({os.fspath(model)!r})
if {shapes}:
    model.reshape({shapes})
properties = {{"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": {threads}}}
request = ov.Core().compile_model(model, "CPU", properties).create_infer_request()
run = lambda inputs: list(request.infer(inputs, share_inputs=True, share_outputs=True).values())
"""
