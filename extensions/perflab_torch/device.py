"""CUDA: waiting for it, and what a model costs on it."""

import statistics
import sys
import time
from collections.abc import Callable

_TRANSFERS = 9


def cuda_in_use() -> Callable[[], object] | None:
    """For the `perflab.devices` group."""
    torch = sys.modules.get("torch")
    return torch.cuda.synchronize if torch is not None and torch.cuda.is_initialized() else None


def transfer_seconds(
    move: Callable[[], object], wait: Callable[[], object], clock: Callable[[], float] = time.perf_counter
) -> float:
    times = []
    for _ in range(_TRANSFERS):
        wait()
        began = clock()
        move()
        wait()
        times.append(clock() - began)
    return statistics.median(times)
