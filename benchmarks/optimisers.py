"""`optimize` beside onnxslim, onnxsim and onnxscript, from file to file.

Each tool runs in a fresh Python, imports included. Memory is the sum of the peaks of all its processes.
"""

import contextlib
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import psutil

import perflab
from benchmarks import models
from benchmarks.figure import Figure, trials
from perflab.graph.census import count_operators

_VIEWS = ("Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity")
_PATIENCE_S = 60
_TOOLS = {
    "perflab": "import perflab; perflab.optimize(source, output=target, verify=False)",
    "onnxslim": "import onnxslim; onnxslim.slim(source, target)",
    "onnxsim": "import onnx, onnxsim; onnx.save(onnxsim.simplify(source)[0], target)",
    "onnxscript": "import onnx_ir as ir, onnxscript.optimizer as o; ir.save(o.optimize(ir.load(source)), target)",
}
_WRITERS = {
    "by weight": "write_model(onnx.load(source), Path(target))",
    "whole": "onnx.save(onnx.load(source), target)",
}
_WRITING = "import onnx; from pathlib import Path; from perflab.graph.transform import write_model"


class Cost(NamedTuple):
    seconds: float
    bytes: float


def measure(scale: float) -> Iterator[Figure]:
    phonemes = {"input": np.arange(1, 33)[None], "input_lengths": [32], "scales": [0, 1, 0]}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        yield from _compare("MiniLM", models.minilm(), None, folder, scale, most=30)
        yield from _compare("Piper", models.piper(), phonemes, folder, scale, most=383)
        yield from _compare("DINOv2-small", models.dinov2(folder / "dinov2.onnx"), None, folder, scale)
        yield from _compare("LeViT", models.levit(folder / "levit.onnx"), None, folder, scale)
        ours, whole = (_run(f"{_WRITING}; {code}", models.minilm(), folder / "copy.onnx") for code in _WRITERS.values())
        measured = f"{ours.bytes / whole.bytes:.2f} ({ours.bytes / 1e6:.3g} MB against {whole.bytes / 1e6:.3g} MB)"
        yield Figure(
            "MiniLM: peak memory of perflab's writer over onnx.save's", measured, "under 1", ours.bytes < whole.bytes
        )


def _compare(
    name: str, source: Path, inputs: object, folder: Path, scale: float, most: int = 10**9
) -> Iterator[Figure]:
    targets = {tool: folder / f"{name} {tool}.onnx" for tool in _TOOLS}
    rounds = [
        [_run(_TOOLS[tool], source, targets[tool]) for tool in ("perflab", "onnxslim")] for _ in range(trials(3, scale))
    ]
    for tool in ("onnxsim", "onnxscript"):
        _run(_TOOLS[tool], source, targets[tool])
    views = {tool: _views(target) for tool, target in targets.items() if target.exists()}
    best = min(most, *(count for tool, count in views.items() if tool != "perflab"))
    counts = "; ".join(f"{tool} {views.get(tool, f'not done in {_PATIENCE_S} s')}" for tool in _TOOLS)
    yield Figure(f"{name}: views left of {_views(source)}", counts, f"at most {best}", views["perflab"] <= best)
    for index, (title, unit, size) in enumerate((("time", "s", 1), ("peak memory", "MB", 1e6))):
        ours, theirs = (statistics.median(cost[index] for cost in costs) / size for costs in zip(*rounds, strict=True))
        measured = f"{ours / theirs:.2f} ({ours:.3g} {unit} against {theirs:.3g} {unit})"
        yield Figure(f"{name}: {title} over onnxslim's", measured, "at most 1", ours <= theirs)
    # onnxruntime's own passes move Piper's output by more than the default tolerance.
    variants = {"original": {}, **{tool: {"model": targets[tool]} for tool in views}}
    rows = list(perflab.run(source, variants, inputs, threads=1, budget=5 * scale, tolerance=0.01).frame.itertuples())[
        1:
    ]
    ratios = (
        f"{row.variant} {row.ratio:.2f} ({row.ratio_low:.2f} to {row.ratio_high:.2f}, {row.verdict})" for row in rows
    )
    yield Figure(f"{name}: latency over the original's, one thread", "; ".join(ratios))


def _run(code: str, source: Path, target: Path) -> Cost:
    script = f"import sys; source, target = sys.argv[1:]; {code}"
    began, peaks = time.perf_counter(), {}
    process = psutil.Popen([sys.executable, "-c", script, source, target], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error, OSError, IndexError):
            for each in [process, *process.children(recursive=True)]:
                peaks[each.pid] = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{each.pid}/status").read_text())[0])
        if time.perf_counter() - began > _PATIENCE_S:
            process.kill()
        time.sleep(0.01)
    if process.returncode > 0:
        raise RuntimeError(f"{code} failed on {source.name}")
    return Cost(time.perf_counter() - began, sum(peaks.values()) * 1024)


def _views(path: Path) -> int:
    counts = count_operators(onnx.load(path, load_external_data=False).graph)
    return sum(counts.get(op, 0) for op in _VIEWS)
