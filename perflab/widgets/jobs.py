"""Work on a thread of its own, so that the notebook stays usable, and the bar that shows and cancels it.

On Linux a worker process dies with the thread that started it, so a job's thread outlives all its workers.
"""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import ipywidgets as w

from perflab.core.progress import Watcher, watched_by, work_in_foreground
from perflab.widgets.controls import button, reveal, row, say, words
from perflab.widgets.rows import Act

# Each report costs the browser time, on the machine that is being measured.
_REPORT_EVERY_S = 0.5
_POLL_S = 0.1
# Longer than the gap between two cells that are run together.
_QUIET_S = 1.0
# Two jobs at once would disturb each other's timings.
_MACHINE = threading.Lock()


class _GiveWay(KeyboardInterrupt):
    pass


class Job:
    """`finish` is called on the job's thread, once its workers have ended. Cancelled, it has no `value` or `error`.

    It starts when no cell is measuring. A `polite` one also stops whenever a cell begins to, and starts again later.
    """

    def __init__(
        self, work: Callable[[], Any], report: Watcher, finish: Callable[["Job"], object], polite: bool
    ) -> None:
        self.value: Any = None
        self.error: Exception | None = None
        self._work, self._report, self._finish = work, report, finish
        self._cancelled = threading.Event()
        self._polite = polite
        self._due = 0.0
        self._thread = threading.Thread(target=self._run, name="perflab dashboard", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def cancel(self) -> None:
        self._cancelled.set()

    def _run(self) -> None:
        try:
            while not self._attempt():
                self._wait_for_quiet()
        except KeyboardInterrupt:
            pass
        except Exception as error:
            self.error = error
        finally:
            self._finish(self)

    def _attempt(self) -> bool:
        if work_in_foreground() or not _MACHINE.acquire(blocking=False):
            return False
        try:
            self._watch(0, "starting")
            with watched_by(self._watch_work):
                self.value = self._work()
        except _GiveWay:
            return False
        finally:
            _MACHINE.release()
        return True

    def _wait_for_quiet(self) -> None:
        until = 0.0
        while (busy := work_in_foreground()) or _MACHINE.locked() or time.monotonic() < until:
            until = time.monotonic() + _QUIET_S if busy else until
            self._watch(0, "waiting for other work to end")
            time.sleep(_POLL_S)

    def _watch_work(self, done: float, doing: str) -> None:
        self._watch(done, doing)
        if self._polite and work_in_foreground():
            raise _GiveWay

    def _watch(self, done: float, doing: str) -> None:
        """Cancelling is an interrupt, from which every command knows how to clear up."""
        if self._cancelled.is_set():
            raise KeyboardInterrupt
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _REPORT_EVERY_S
            self._report(done, doing)


class JobBar:
    """A job touches the view only inside `guard`."""

    def __init__(self, act: Act, guard: Callable[[], AbstractContextManager[None]]) -> None:
        self._guard = guard
        self._job: Job | None = None
        self._bar, self._doing = w.FloatProgress(max=1), words(classes="faint")
        self.cancel = button("Cancel", act(self.stop))
        self.progress = row(self._bar, self._doing)
        self._show("")

    def start(self, title: str, work: Callable[[], Any], then: Callable[[Job], object], polite: bool = False) -> None:
        """A job that is running is cancelled, and its `then` is never called."""

        def report(done: float, doing: str) -> None:
            with self._guard():
                if self._job is job and not self.cancel.disabled:
                    self._bar.value = done
                    say(self._doing, f"{title}: {doing}")

        def finish(ended: Job) -> None:
            with self._guard():
                if self._job is ended:
                    self._job = None
                    self._show("")
                    then(ended)

        if self._job:
            self._job.cancel()
        job = self._job = Job(work, report, finish, polite)
        self._show(title)
        job.start()

    def stop(self) -> None:
        if self._job:
            self._job.cancel()
            self.cancel.disabled = True
            say(self._doing, "Cancelling…")

    def _show(self, doing: str) -> None:
        self.cancel.disabled, self._bar.value = self._job is None, 0
        say(self._doing, doing)
        reveal(self.progress, self._job)
