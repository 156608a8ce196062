"""The latency that `run` reports, over that of a bare loop around onnxruntime in a process of its own.

The machine changes pace from second to second, so the bare loop runs a stretch between the rounds of the race.
perflab races two variants, so that its workers are suspended and woken as they are in real use.
"""

import contextlib
import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

import perflab
from benchmarks.figure import Figure, trials
from benchmarks.load import CONDITIONS, machine
from benchmarks.models import minilm
from perflab.core.progress import Progress
from perflab.timing.intervals import median_interval

# The first two calls of each stretch are dropped, so that the rest are those of a loop that never paused.
# A stretch is a length of time, not a count: in a loop that runs on, quick spells hold more calls than slow ones.
_BARE_LOOP = """
import sys, time, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv[3])
session = onnxruntime.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])
inputs = dict(numpy.load(sys.argv[2]))
for _ in sys.stdin:
    times = []
    while sum(times[2:]) < 0.03:
        began = time.perf_counter()
        session.run(None, inputs)
        times.append(time.perf_counter() - began)
    print(*times[2:], flush=True)
"""


def measure(scale: float) -> Iterator[Figure]:
    for condition in CONDITIONS:
        # A worker's turn is one call with no warming, one call after warming, and several calls.
        for tokens, threads in ((256, 1), (128, 1), (32, 2)):
            ids = np.random.default_rng(0).integers(0, 1000, (1, tokens))
            with tempfile.TemporaryDirectory() as folder, machine(condition):
                file = Path(folder, "inputs.npz")
                np.savez(file, input_ids=ids, attention_mask=np.ones_like(ids), token_type_ids=np.zeros_like(ids))
                logs = [_log_ratio(minilm(), file, threads) for _ in range(trials(9, scale))]
            ratio = median_interval(logs, 0.05).exp()
            yield Figure(
                f"reported latency over a bare loop's, MiniLM 1x{tokens}, {threads} thread(s), {condition}",
                f"{ratio.value:.3f} (95% interval {ratio.low:.3f} to {ratio.high:.3f})",
                "within 3%",
                abs(ratio.value - 1) <= 0.03,
            )


def _log_ratio(model: Path, inputs: Path, threads: int) -> float:
    with beside_races(_BARE_LOOP, model, inputs, str(threads)) as times:
        result = perflab.run(model, {"a": {}, "b": {}}, inputs, budget=3, threads=threads, margin=0, check=False)
    return math.log(result.frame["median_s"].mean() / np.median(times))


@contextlib.contextmanager
def beside_races(script: str, *arguments: str | Path) -> Iterator[list[float]]:
    """After each round of a race in the block, the script is sent a line, and answers with times for the list."""
    times: list[float] = []
    pipe = subprocess.PIPE
    bare = psutil.Popen([sys.executable, "-c", script, *arguments], stdin=pipe, stdout=pipe, text=True)

    def stretch(progress: object = None, done: float = 0, doing: str = "measuring") -> None:
        if doing.endswith("measuring"):
            bare.resume()
            print(file=bare.stdin, flush=True)
            times.extend(map(float, bare.stdout.readline().split()))
            bare.suspend()

    try:
        stretch()
        times.clear()
        with mock.patch.object(Progress, "show", stretch):
            yield times
    finally:
        bare.kill()
        bare.wait()
