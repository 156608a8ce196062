"""The latency that `run` reports, over that of a bare loop around onnxruntime in a process of its own.

The machine changes pace from second to second, so each run stands between two bare loops, many times.
perflab races two variants, so that its workers are suspended and woken as they are in real use.
"""

import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import perflab
from benchmarks.figure import Figure, trials
from benchmarks.load import CONDITIONS, machine
from benchmarks.models import minilm
from perflab.timing.intervals import median_interval

_BARE_LOOP = """
import sys, time, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv[3])
session = onnxruntime.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])
inputs, times = dict(numpy.load(sys.argv[2])), []
while sum(times) < 0.4:
    began = time.perf_counter()
    session.run(None, inputs)
    times.append(time.perf_counter() - began)
print(*times[2:])
"""


def measure(scale: float) -> Iterator[Figure]:
    ids = np.random.default_rng(0).integers(0, 1000, (1, 32))
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := Path(folder, "inputs.npz"), **inputs)
        for condition in CONDITIONS:
            with machine(condition):
                for threads in (1, 2):
                    logs = [_log_ratio(minilm(), file, threads) for _ in range(trials(30, scale))]
                    ratio = median_interval(logs, 0.05).exp()
                    yield Figure(
                        f"reported latency over a bare loop's, MiniLM 1x32, {threads} thread(s), {condition}",
                        f"{ratio.value:.3f} (95% interval {ratio.low:.3f} to {ratio.high:.3f})",
                        "within 3%",
                        abs(ratio.value - 1) <= 0.03,
                    )


def _log_ratio(model: Path, inputs: Path, threads: int) -> float:
    def bare() -> list[float]:
        command = [sys.executable, "-c", _BARE_LOOP, model, inputs, str(threads)]
        return list(map(float, subprocess.run(command, capture_output=True, check=True).stdout.split()))

    before = bare()
    result = perflab.run(model, {"a": {}, "b": {}}, inputs, budget=1, threads=threads, check=False)
    return math.log(result.frame["median_s"].mean() / np.median(before + bare()))
