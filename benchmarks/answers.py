"""How long a command takes in a real kernel, over a bare script in a fresh Python that runs just before it."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figure import Figure, trials
from benchmarks.models import minilm, minilm_int8
from tests.support.kernel import Kernel

_RACE = """
import sys, time, numpy, onnxruntime
ids = numpy.ones((1, 128), "int64")
for file in sys.argv[1:]:
    session, began = onnxruntime.InferenceSession(file), time.perf_counter()
    while time.perf_counter() - began < 1:
        session.run(None, {"input_ids": ids, "attention_mask": ids, "token_type_ids": 0 * ids})
"""
# Timed inside, so that Python's own start is left out.
_LOAD = """
import sys, time
began = time.perf_counter()
import onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
print(time.perf_counter() - began)
"""
_QUANTISE = """
import sys, onnx
from onnxruntime.quantization import quantize_dynamic
quantize_dynamic(onnx.load(sys.argv[1]), sys.argv[2], ["MatMul"], per_channel=True, reduce_range=True)
"""
_AGAIN = 3


def measure(scale: float) -> Iterator[Figure]:
    model, int8 = minilm(), minilm_int8()
    for rival, words in (
        (f"--model {int8}", "the published int8 file"),
        ("--on quantize_int8", "`--on quantize_int8`"),
    ):
        first, again = _ratios(f'run {model} --vs "{rival}"', _RACE, [model, int8], trials(5, scale))
        yield _figure(f"`run`, MiniLM against {words}, the first time, over the bare race", first, 2.5)
        yield _figure("the same, asked again", again, 1.25)
    with tempfile.TemporaryDirectory() as folder:
        took = statistics.median(_bare(_QUANTISE, [model, Path(folder, "int8.onnx")]) for _ in range(3))
    yield Figure("onnxruntime's quantiser alone, which that first time includes", f"{took:.1f} s")
    for command, target in (("passes", 3), ("ops", 5)):
        _, again = _ratios(f"{command} {model}", _LOAD, [model], trials(3, scale))
        yield _figure(f"`{command}` on MiniLM, asked again, over one bare import and load", again, target)
    with tempfile.TemporaryDirectory() as folder, _kernel(Path(folder)) as kernel:
        lone = [_seconds(kernel, "run example.onnx") for _ in range(trials(9, scale))]
        yield Figure("`run` on the example model", f"median {statistics.median(lone):.1f} s, worst {max(lone):.1f} s")
        counts = []
        for _ in range(trials(2, scale)):
            kernel.run(f"%perflab cache --clear\ntuned = %perflab tune {model}")
            counts.append(kernel.value("(int(tuned.tables['search']['ratio'].count()), tuned.meta['wall_s'])"))
    measured = "; ".join(f"{count} in {seconds:.0f} s" for count, seconds in counts)
    yield Figure(
        "set-ups that `tune` times on MiniLM, with an empty cache", measured, "at least 40", min(counts)[0] >= 40
    )


def _kernel(folder: Path) -> Kernel:
    """It has an empty cache, and has run one model command."""
    kernel = Kernel(folder)
    kernel.run(f"import os\nos.environ['PERFLAB_CACHE'] = {str(folder)!r}\n%load_ext perflab")
    kernel.run("%perflab example\n%perflab run example.onnx")
    return kernel


def _ratios(line: str, script: str, files: list[Path], kernels: int) -> tuple[list[tuple[float, float]], ...]:
    """Pairs of seconds, ours and the script's: for the first time in each kernel, and for the later ones."""
    pairs = []
    for _ in range(kernels):
        with tempfile.TemporaryDirectory() as folder, _kernel(Path(folder)) as kernel:
            for _ in range(1 + _AGAIN):
                bare = _bare(script, files)
                pairs.append((_seconds(kernel, line), bare))
    return pairs[:: 1 + _AGAIN], [pair for number, pair in enumerate(pairs) if number % (1 + _AGAIN)]


def _bare(script: str, files: list[Path]) -> float:
    began = time.perf_counter()
    printed = subprocess.run([sys.executable, "-c", script, *files], check=True, capture_output=True).stdout
    return float(printed) if printed else time.perf_counter() - began


def _seconds(kernel: Kernel, line: str) -> float:
    """Until the result has been shown."""
    began = time.perf_counter()
    kernel.run(f"%perflab {line}")
    return time.perf_counter() - began


def _figure(title: str, pairs: list[tuple[float, float]], target: float) -> Figure:
    ratios = [ours / bare for ours, bare in pairs]
    ratio, (ours, bare) = statistics.median(ratios), map(statistics.median, zip(*pairs, strict=True))
    measured = (
        f"{ratio:.2f} ({ours:.2f} s against {bare:.2f} s; {min(ratios):.2f} to {max(ratios):.2f} in {len(pairs)})"
    )
    return Figure(title, measured, f"at most {target}", ratio <= target)
