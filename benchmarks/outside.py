"""Timing plain engine code without perflab: fresh processes that take turns, each stopped while another runs."""

import contextlib
import math
import os
import random
import subprocess
import sys
from statistics import fmean, median, stdev
from typing import NamedTuple

import numpy as np
import psutil
from scipy import stats

_SERVE = """
import sys, time, numpy
sys.modules["perflab"] = None
exec(sys.argv[1])
inputs = dict(numpy.load("inputs.npz"))
numpy.savez(sys.argv[2], *run(inputs))
print(flush=True)
for line in sys.stdin:
    run(inputs)
    began = time.perf_counter()
    run(inputs)
    print(time.perf_counter() - began, flush=True)
"""
_QUIET = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}


class Ratio(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f} ({self.low:.2f} to {self.high:.2f})"


class Timings:
    """Each code defines `run(inputs)`. One that fails is left out. The inputs are in inputs.npz."""

    def __init__(self, codes: dict[str, str], process_runs: int, rounds: int) -> None:
        self.process_runs = [self._process_run(codes, rounds) for _ in range(process_runs)]
        self.outputs = {
            name: list(np.load(f"out{n}.npz").values()) for n, name in enumerate(codes) if name in self.process_runs[0]
        }

    def ratio(self, name: str, base: str) -> Ratio:
        """With a 95% interval over the process runs."""
        logs = [
            median(math.log(a / b) for a, b in zip(each[name], each[base], strict=True)) for each in self.process_runs
        ]
        reach = stats.t.ppf(0.975, len(logs) - 1) * stdev(logs) / math.sqrt(len(logs)) if len(logs) > 1 else math.nan
        return Ratio(*(math.exp(fmean(logs) + each) for each in (0, -reach, reach)))

    @staticmethod
    def _process_run(codes: dict[str, str], rounds: int) -> dict[str, list[float]]:
        with contextlib.ExitStack() as stack:
            started = {}
            for number, (name, code) in enumerate(codes.items()):
                words = [sys.executable, "-c", _SERVE, code, f"out{number}.npz"]
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
                started[name] = process = psutil.Popen(words, env=os.environ | _QUIET, text=True, bufsize=1, **pipes)
                stack.callback(process.communicate)
                stack.callback(process.kill)
            running = {name: each for name, each in started.items() if each.stdout.readline() and not each.suspend()}
            times: dict[str, list[float]] = {name: [] for name in running}
            for _ in range(rounds):
                for name, process in random.sample(list(running.items()), len(running)):
                    process.resume()
                    process.stdin.write("\n")
                    times[name].append(float(process.stdout.readline()))
                    process.suspend()
            return times
