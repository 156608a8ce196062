"""Work on a thread of its own, so that the notebook stays usable.

On Linux a worker process dies with the thread that started it, so a job's thread outlives all its workers.
"""

import threading
import time
from collections.abc import Callable
from typing import Any

from perflab.core.progress import Watcher, watched_by

# Each report costs the browser time, on the machine that is being measured.
_REPORT_EVERY_S = 0.5
_POLL_S = 0.1
# Two jobs at once would disturb each other's timings.
_MACHINE = threading.Lock()


class Job:
    """`finish` is called on the job's thread, once its workers have ended. Cancelled, it has no `value` or `error`."""

    def __init__(self, work: Callable[[], Any], report: Watcher, finish: Callable[["Job"], object]) -> None:
        self.value: Any = None
        self.error: Exception | None = None
        self._work, self._report, self._finish = work, report, finish
        self._cancelled = threading.Event()
        self._due = 0.0
        self._thread = threading.Thread(target=self._run, name="perflab dashboard", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def cancel(self) -> None:
        self._cancelled.set()

    def _run(self) -> None:
        try:
            while not _MACHINE.acquire(timeout=_POLL_S):
                self._watch(0, "waiting for other work to end")
            try:
                self._watch(0, "starting")
                with watched_by(self._watch):
                    self.value = self._work()
            finally:
                _MACHINE.release()
        except KeyboardInterrupt:
            pass
        except Exception as error:
            self.error = error
        finally:
            self._finish(self)

    def _watch(self, done: float, doing: str) -> None:
        """Cancelling is an interrupt, from which every command knows how to clear up."""
        if self._cancelled.is_set():
            raise KeyboardInterrupt
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _REPORT_EVERY_S
            self._report(done, doing)
