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
from perflab.workers.ready import Preload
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
        self._code: dict[tuple[str, Interpreter | None], str] = {}
        self._at_home: Engine | None = None
        self._started = weakref.WeakSet[Worker]()

    def fresh(self, engine: Engine, python: Interpreter | None = None) -> Worker:
        """For the caller to start the engine in, and to close."""
        return self.spawn(python, _preload(engine))

    def started(self, engine: Engine, python: Interpreter | None = None) -> Worker:
        worker = self.spare(repr((engine.name, engine.libraries, python)), python, _preload(engine))
        if worker not in self._started:
            try:
                if python:
                    versions = worker.ask(WorkerServer.start_as_guest, engine, python.label)
                    self.versions |= {version_key(name, python.label): each for name, each in versions.items()}
                else:
                    self.versions[engine.name] = worker.ask(WorkerServer.start, engine)
                    self._at_home = self._at_home or engine
                self._code[engine.name, python] = worker.ask(WorkerServer.code_stamp)
            except PerflabError:
                worker.close()
                raise
            self._started.add(worker)
        return worker

    def build_of(self, engine: Engine, python: Interpreter | None = None) -> tuple[str, str]:
        """The engine's version, and a stamp that tells one build or install of it from another."""
        if (engine.name, python) not in self._code:
            self.started(engine, python)
        return self.versions[version_key(engine.name, python.label if python else None)], self._code[
            engine.name, python
        ]

    def runner_of(self, placed: Placed) -> Worker:
        """In another environment, only the engine and NumPy are sure to be found."""
        return self.started(placed.engine, placed.python)

    def reader(self) -> Worker:
        """For work on files that needs perflab's packages. Any engine's worker in this environment will do."""
        return self.started(self._at_home) if self._at_home else self.spare()


def _preload(engine: Engine) -> Preload | None:
    return Preload(("perflab.engines.server:import_engine", engine.name)) if engine.forkable else None
