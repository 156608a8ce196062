"""A bursty CPU load: on each core a process that works and rests by turns, for 100 ms on average."""

import contextlib
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator

from perflab.core.machine import allowed_cores

CONDITIONS = ("idle", "loaded")


@contextlib.contextmanager
def machine(condition: str) -> Iterator[None]:
    seeds = allowed_cores() if condition == "loaded" else []
    burners = [subprocess.Popen([sys.executable, "-m", __name__, str(seed)]) for seed in seeds]
    try:
        yield
    finally:
        for burner in burners:
            burner.kill()
            burner.wait()


def _burn(seed: int) -> None:
    rng, parent, memory = random.Random(seed), os.getppid(), bytearray(4_000_000)
    while os.getppid() == parent:
        until = time.monotonic() + rng.expovariate(10)
        while time.monotonic() < until:
            memory.reverse()
        time.sleep(rng.expovariate(10))


if __name__ == "__main__":
    _burn(int(sys.argv[1]))
