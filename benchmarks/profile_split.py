"""How far each profiler is from a known split of sleep, matrix product and tiny calls that repeats every 10 ms.

The split is what a stopwatch shows in unprofiled runs, which alternate with the profiled ones.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.figure import Figure, trials
from benchmarks.profilers import PEERS, with_perflab
from perflab.core.machine import allowed_cores

_PARTS = {"sleep_part": 4.8e-3, "matrix_part": 3.1e-3, "calls_part": 2.1e-3}
_CYCLES = 200
_MATRIX = np.random.default_rng(0).normal(size=(256, 256))


def measure(scale: float) -> Iterator[Figure]:
    for title, threads in (("one core", 1), ("all cores", len(allowed_cores()))):
        environment = os.environ | {"OPENBLAS_NUM_THREADS": str(threads), "OMP_NUM_THREADS": str(threads)}
        command = [sys.executable, "-m", __name__, str(trials(5, scale))]
        found = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
        told = [f"{name} {each['error']:.1f} ({each['split']} against {each['truth']})" for name, each in found.items()]
        ours = found["perflab"]
        measure = f"largest error of a part in points, BLAS on {title}"
        yield Figure(measure, "; ".join(told), "at most 5", ours["error"] <= 5)
        single = f"perflab's worst single run against a stopwatch inside it, BLAS on {title}"
        yield Figure(single, f"{ours['worst']:.1f}", "at most 5", ours["worst"] <= 5)


def sleep_part(steps: int) -> None:
    time.sleep(_PARTS["sleep_part"])


def matrix_part(steps: int) -> None:
    for _ in range(steps):
        _MATRIX @ _MATRIX


def calls_part(steps: int) -> None:
    for index in range(steps):
        _tiny(index)


def _tiny(value: int) -> int:
    return value + 1


def _steps(part: Callable[[int], None], trial: int) -> int:
    times = []
    for _ in range(15):
        began = time.perf_counter()
        part(trial)
        times.append(time.perf_counter() - began)
    return max(1, round(trial * _PARTS[part.__name__] / np.median(times)))


def _errors(runs: int) -> dict[str, dict[str, object]]:
    plan = [(sleep_part, 1), (matrix_part, _steps(matrix_part, 4)), (calls_part, _steps(calls_part, 30_000))]
    watch = np.zeros(3)

    def work() -> None:
        spent = [0.0] * 3
        for _ in range(_CYCLES):
            for index, (part, steps) in enumerate(plan):
                began = time.perf_counter()
                part(steps)
                spent[index] += time.perf_counter() - began
        watch[:] = spent

    def points(seconds: np.ndarray) -> np.ndarray:
        return 100 * seconds / seconds.sum()

    found = {}
    for name, profiled in {"perflab": with_perflab, **PEERS}.items():
        truths, splits, worst = [], [], 0.0
        for _ in range(runs if name == "perflab" else 1):
            work()
            truths.append(points(watch))
            totals = profiled(work)
            splits.append(points(np.array([totals.get(part, 0.0) for part in _PARTS])))
            worst = max(worst, abs(splits[-1] - points(watch)).max())
        truth, split = np.mean(truths, axis=0), np.mean(splits, axis=0)
        spelt = {"truth": "/".join(f"{each:.0f}" for each in truth), "split": "/".join(f"{each:.0f}" for each in split)}
        found[name] = {"error": abs(split - truth).max(), "worst": worst, **spelt}
    return found


if __name__ == "__main__":
    print(json.dumps(_errors(int(sys.argv[1]))))
