"""Spare workers with an engine started in each, for the untimed work around a race."""

import weakref
from collections.abc import Callable
from typing import Protocol

from perflab.core.environment import version_key
from perflab.core.errors import PerflabError
from perflab.engines.protocol import Engine
from perflab.engines.server import WorkerServer
from perflab.workers.interpreter import Interpreter
from perflab.workers.pool import WorkerPool
from perflab.workers.worker import Worker


class Placed(Protocol):
    """An engine, and the environment that it runs in if that is not perflab's own."""

    @property
    def engine(self) -> Engine: ...

    @property
    def python(self) -> Interpreter | None: ...


class EnginePool(WorkerPool):
    """`versions` has that of each engine that was started."""

    def __init__(self, timeout: float, while_waiting: Callable[[], None]) -> None:
        super().__init__(timeout, while_waiting)
        self.versions: dict[str, str] = {}
        self._started = weakref.WeakSet[Worker]()

    def started(self, engine: Engine, python: Interpreter | None = None) -> Worker:
        worker = self.spare(repr((engine.name, engine.libraries, python)), python)
        if worker not in self._started:
            try:
                if python:
                    versions = worker.ask(WorkerServer.start_as_guest, engine, python.label)
                    self.versions |= {version_key(name, python.label): each for name, each in versions.items()}
                else:
                    self.versions[engine.name] = worker.ask(WorkerServer.start, engine)
            except PerflabError:
                worker.close()
                raise
            self._started.add(worker)
        return worker

    def runner_of(self, placed: Placed) -> Worker:
        """In another environment, only the engine and NumPy are sure to be found."""
        return self.started(placed.engine, placed.python)

    def reader_of(self, placed: Placed) -> Worker:
        """For work on its files that needs perflab's packages, and not the engine."""
        return self.spare() if placed.python else self.started(placed.engine)
