"""Whether a model in memory can be run at a larger size without exhausting the memory or the user's patience."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import psutil

from perflab.commands.convert.free_axes import FreeAxes, Sizes
from perflab.conversion.protocol import Arrays
from perflab.core.errors import PerflabError
from perflab.core.machine import free_memory

_LONGEST_RUN_S = 20
_LARGEST_INPUT_BYTES = 2**28
_SAMPLING_INTERVAL_S = 0.002
# The example ran, so a size this close to it is taken to run too.
_SLIGHT_GROWTH = 1.5


@dataclass
class Cost:
    """A large size is approached by doubling, and each step's cost is taken to grow with the square, as attention's."""

    axes: FreeAxes
    evaluate: Callable[[Arrays], object]
    clock: Callable[[], float] = time.perf_counter

    def __post_init__(self) -> None:
        self._measured: dict[tuple[int, ...], tuple[float, int] | None] = {}

    def allows(self, sizes: Sizes, move: Callable[[int], Sizes], name: str) -> bool:
        """`move` gives valid sizes for each size of the axis `name`, which leads from the example to `sizes`."""
        if self._growth(self.axes.sizes, sizes) <= _SLIGHT_GROWTH:
            return True
        shapes = self.axes.shapes_at(sizes)
        needed = sum(math.prod(shapes[each]) * array.itemsize for each, array in self.axes.arrays.items())
        if needed > min(_LARGEST_INPUT_BYTES, free_memory() / 16):
            return False
        own = max(1, self.axes.sizes[name])
        steps = [move(own << power) for power in range(1, ((sizes[name] - 1) // own).bit_length())]
        last, cost = self.axes.sizes, self._measure(self.axes.sizes) or (0, 0)
        for step in (*steps, sizes):
            factor = self._growth(last, step) ** 2
            if cost[0] * factor > _LONGEST_RUN_S or cost[1] * factor > free_memory() / 2:
                return False
            if step is not sizes and (measured := self._measure(step)):
                last, cost = step, measured
        return True

    def _growth(self, before: Sizes, after: Sizes) -> float:
        old, new = self.axes.shapes_at(before), self.axes.shapes_at(after)
        return max(math.prod(new[name]) / math.prod(max(1, size) for size in old[name]) for name in old)

    def _measure(self, sizes: Sizes) -> tuple[float, int] | None:
        """The seconds and bytes of one run, or None if the model doesn't take these sizes."""
        key = tuple(sizes.values())
        if key not in self._measured:
            self._measured[key], start = None, self.clock()
            with contextlib.suppress(PerflabError):
                with _memory_samples() as samples:
                    self.evaluate(self.axes.arrays_at(sizes))
                self._measured[key] = self.clock() - start, max(samples) - samples[0]
        return self._measured[key]


@contextlib.contextmanager
def _memory_samples() -> Iterator[list[int]]:
    process, done = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def sample() -> None:
        while not done.wait(_SAMPLING_INTERVAL_S):
            samples.append(process.memory_info().rss)

    (thread := threading.Thread(target=sample, daemon=True)).start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()
