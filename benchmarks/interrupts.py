"""From an interrupt to the kernel's reply, for every command at seeded moments."""

import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figure import Figure, trials
from tests.support.kernel import Kernel
from tests.support.workbench import LINES, interrupt, workbench


def measure(scale: float) -> Iterator[Figure]:
    rng, rounds = random.Random(0), range(trials(8, scale))
    with tempfile.TemporaryDirectory() as folder:
        with workbench(Path(folder)) as kernel:
            bare = [_wait(kernel, "runs", 0.5)[0] for _ in rounds]
            warm = [_wait(kernel, line, rng.uniform(0, seconds)) for line, seconds in LINES.items() for _ in rounds]
        cold = []
        for line in ("time work()", "run model.onnx", "optimize model.onnx"):
            for _ in rounds:
                with workbench(Path(folder), material=False) as kernel:
                    cold.append(_wait(kernel, line, rng.uniform(0, 1.5)))
    yield Figure("back from an interrupt of `time.sleep`", f"median {statistics.median(bare):.2f} s")
    for title, waits in (("every command", warm), ("a kernel's first command", cold)):
        worst, line = max(waits)
        median = statistics.median(seconds for seconds, _ in waits)
        measured = f"median {median:.2f} s; the worst of {len(waits)} is {worst:.2f} s, in `{line.split()[0]}`"
        yield Figure(f"back from an interrupt, {title}", measured, "at most 2 s", worst <= 2)


def _wait(kernel: Kernel, line: str, delay: float) -> tuple[float, str]:
    reply = interrupt(kernel, line, delay)
    return time.monotonic() - reply.interrupted_at, line
