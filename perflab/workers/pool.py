"""The workers of one command, and how long it may wait for them."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator

from perflab.core.interrupts import defers_interrupts
from perflab.workers.home import at_home
from perflab.workers.interpreter import Interpreter
from perflab.workers.ready import ForkServer, Preload, server_for
from perflab.workers.worker import Worker


class WorkerPool:
    """A spare worker serves one job for as long as it lives. The others are spawned for their caller alone."""

    def __init__(self, timeout: float, while_waiting: Callable[[], None]) -> None:
        self.timeout, self._while_waiting = timeout, while_waiting
        self._spawned: list[Worker] = []
        self._spares: dict[str, Worker] = {}

    def spawn(self, python: Interpreter | None = None, preload: Preload | None = None) -> Worker:
        """A fresh worker, for the caller to close. It may have the `preload` behind it."""
        server = server_for(preload, self.timeout, self._while_waiting) if preload and not python else None
        return self._spawn(python, server)

    @defers_interrupts
    def _spawn(self, python: Interpreter | None, server: ForkServer | None) -> Worker:
        worker = Worker(self.timeout, self._while_waiting, python, self._answer, server=server)
        self._spawned = [*(each for each in self._spawned if not each.closed), worker]
        return worker

    def spare(
        self, job: str = "reading files", python: Interpreter | None = None, preload: Preload | None = None
    ) -> Worker:
        """It is replaced if an earlier call killed it, and woken if it is asked for during a race."""
        if (worker := self._spares.get(job)) and not worker.alive:
            worker.close()
        if worker is None or worker.closed:
            worker = self._spares[job] = self.spawn(python, preload)
        worker.resume()
        return worker

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """Keep the spare workers off the CPU during a race, where they will be needed again."""
        for worker in self._spares.values():
            worker.suspend()
        try:
            yield
        finally:
            for worker in self._spares.values():
                worker.resume()

    def shut_down(self) -> None:
        """End the spare workers, so that they hold no memory or CPU during a race."""
        while self._spares:
            self._spares.popitem()[1].close()

    def close(self) -> None:
        """End every worker, even one that an interrupt took out of its caller's hands."""
        for worker in self._spawned:
            worker.close()

    def _answer(self, function: str, arguments: tuple[object, ...]) -> object:
        return self.spare().call(at_home, function, *arguments)


class _OutOfTimeError(Exception):
    pass


class Deadline:
    """Whoever waits calls `check` meanwhile."""

    _end = math.inf

    def check(self) -> None:
        if time.monotonic() > self._end:
            raise _OutOfTimeError

    @contextlib.contextmanager
    def within(self, seconds: float, pool: WorkerPool) -> Iterator[None]:
        """Give up on the block when the time is over, and on the pool's spare workers, as one may owe an answer."""
        outer, self._end = self._end, min(self._end, time.monotonic() + seconds)
        try:
            yield
        except _OutOfTimeError:
            pool.shut_down()
        finally:
            self._end = outer
