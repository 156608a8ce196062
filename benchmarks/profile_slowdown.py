"""How much the default mode slows code down: plain and profiled runs in pairs, in random order."""

import random
import statistics
import time
from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.figure import Figure, trials
from benchmarks.models import minilm
from benchmarks.profilers import PEERS, Work, with_perflab

_RUN_S = 0.3


def measure(scale: float) -> Iterator[Figure]:
    for title, make, target in WORKLOADS:
        yield slowdown(title, make(), target, scale)


def slowdown(title: str, step: Work, target: float, scale: float) -> Figure:
    steps, began = 0, time.perf_counter()
    while time.perf_counter() - began < 3 * _RUN_S:
        step()
        steps += 1
    steps = max(1, steps // 3)
    ratios = ratios_of(step, steps, with_perflab, trials(60, scale))
    ours, (low, _, high) = statistics.median(ratios), statistics.quantiles(ratios)
    peers = (
        f"{name} {statistics.median(ratios_of(step, steps, run, trials(7, scale))):.2f}" for name, run in PEERS.items()
    )
    measured = f"perflab {ours:.3f} (quartiles {low:.2f} to {high:.2f}); {'; '.join(peers)}"
    return Figure(f"slowdown on {title}", measured, f"at most {target:.2f}", ours <= target)


def ratios_of(step: Work, steps: int, profiled: Callable[[Work], object], pairs: int) -> list[float]:
    rng, times, ratios = random.Random(0), [], []

    def work() -> None:
        began = time.perf_counter()
        for _ in range(steps):
            step()
        times.append(time.perf_counter() - began)

    for _ in range(pairs):
        first = rng.random() < 0.5
        for run in (profiled, None) if first else (None, profiled):
            step()
            run(work) if run else work()
        ratios.append(times[-2] / times[-1] if first else times[-1] / times[-2])
    return ratios


def _python() -> Work:
    def fibonacci(n: int) -> int:
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    return lambda: fibonacci(20)


def _onnxruntime() -> Work:
    import onnxruntime

    session = onnxruntime.InferenceSession(minilm())
    feed = {each.name: np.ones((1, 32), np.int64) for each in session.get_inputs()}
    return lambda: session.run(None, feed)


def _torch() -> Work:
    import torch

    layer = torch.nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
    optimiser, batch = torch.optim.SGD(layer.parameters(), lr=1e-3), torch.randn(4, 32, 128)

    def step() -> None:
        optimiser.zero_grad()
        layer(batch).square().mean().backward()
        optimiser.step()

    step()
    return step


WORKLOADS = [
    ("call-heavy Python", _python, 1.05),
    ("an onnxruntime loop", _onnxruntime, 1.10),
    ("a torch training loop", _torch, 1.10),
]
