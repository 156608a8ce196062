"""How fast the machine reads its memory, which bounds a model that reads all of its weights for each token."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

_READINGS = 8


def read_rate(threads: int, size: int, clock: Callable[[], float] = time.perf_counter) -> float:
    """Bytes a second at best, for so many threads that each go through their own part of `size` bytes."""
    parts, quickest = [np.ones(size // threads // 4, np.int32) for _ in range(threads)], float("inf")
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(_READINGS):
            began = clock()
            list(pool.map(np.max, parts))
            quickest = min(quickest, clock() - began)
    return sum(each.nbytes for each in parts) / quickest
