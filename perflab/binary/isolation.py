"""Calls made in a worker that is held to limits. A damaged file can crash a native library, or make it run for ever."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

from perflab.core.errors import PerflabError
from perflab.core.interrupts import defers_interrupts
from perflab.workers.serving import limit_memory
from perflab.workers.worker import Worker

T = TypeVar("T")

_SECONDS, _BYTES_A_SECOND = 60, 200_000
_MEMORY, _MEMORY_A_BYTE = 1 << 29, 40


class Failed(Exception):
    """The call raised, crashed or ran out of time."""


class IsolatedProcess(contextlib.ExitStack):
    """The worker starts with the first call, and again after a crash."""

    _worker: Worker | None = None

    @defers_interrupts
    def start(self) -> Worker:
        """Ahead of a call, so that Python starts up meanwhile."""
        if self._worker is None or not self._worker.alive:
            self.close()
            self._worker = self.enter_context(Worker(_SECONDS, variables={"OPENBLAS_NUM_THREADS": "1"}))
        return self._worker

    def call(self, function: Callable[..., T], *arguments: Any, size: int = 0) -> T:
        """The time and the memory that it may take grow with `size`, the bytes that it has to read."""
        worker = self.start()
        try:
            worker.timeout = _SECONDS
            worker.call(limit_memory, _MEMORY + _MEMORY_A_BYTE * size)
            worker.timeout += size / _BYTES_A_SECOND
            return worker.call(function, *arguments)
        except PerflabError as error:
            cause = str(error)[:200] if worker.alive else f"it crashed, or took more than {worker.timeout:.0f} s"
            raise Failed(cause) from None
