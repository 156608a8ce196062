"""Work on a thread of its own, so that the notebook stays usable, and the bar that shows and cancels it.

On Linux a worker process dies with the thread that started it, so a job's thread outlives all its workers.
"""

import threading
import time
import uuid
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import ipywidgets as w

from perflab.core.progress import watched_by, work_in_foreground
from perflab.core.result import Result, carried_by
from perflab.widgets.controls import button, reveal, row, say, words
from perflab.widgets.kernel import Interrupts

# Each report costs the browser time, on the machine that is being measured.
_REPORT_EVERY_S = 0.5
_POLL_S = 0.1
# Longer than the gap between two cells that are run together.
_QUIET_S = 1.0
# Two jobs at once would disturb each other's timings.
_MACHINE = threading.Lock()
_INTERRUPTS = Interrupts()
_bars: "weakref.WeakValueDictionary[str, JobBar]" = weakref.WeakValueDictionary()


class _GiveWay(KeyboardInterrupt):
    pass


class Job:
    """Its `listeners` are called on its thread as it gets on, and once it has `ended` with all its workers.

    It starts when no cell is measuring. A `polite` one also stops whenever a cell begins to, and starts again later.
    If it is cancelled or the kernel is interrupted, it has no `value` or `error`, but may have a `partial` result.
    """

    def __init__(self, title: str, work: Callable[[], Any], polite: bool = False) -> None:
        self.title, self.done, self.doing = title, 0.0, "starting"
        self.standings: Sequence[Any] = ()
        self.value: Any = None
        self.partial: Result | None = None
        self.error: Exception | None = None
        self.cancelled = self.ended = False
        self.listeners: list[Callable[[], object]] = []
        self._work, self._polite = work, polite
        self._due = 0.0

    def start(self) -> None:
        _INTERRUPTS.add(self.cancel)
        threading.Thread(target=self._run, name="perflab dashboard", daemon=True).start()

    def cancel(self) -> None:
        """It takes no lock, since a signal's handler calls it."""
        self.cancelled = True

    def _run(self) -> None:
        try:
            while not self._attempt():
                self._wait_for_quiet()
        except (KeyboardInterrupt, Exception) as error:
            self.partial, self.error = carried_by(error), error if isinstance(error, Exception) else None
        finally:
            self.ended = True
            _INTERRUPTS.remove(self.cancel)
            self._report()
            self.listeners.clear()

    def _attempt(self) -> bool:
        if work_in_foreground() or not _MACHINE.acquire(blocking=False):
            return False
        try:
            self._watch(0, "starting")
            with watched_by(self._watch_work, self._take_standings):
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
        if self.cancelled:
            raise KeyboardInterrupt
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _REPORT_EVERY_S
            self.done, self.doing = done, doing
            self._report()

    def _take_standings(self, standings: Sequence[Any]) -> None:
        self.standings = standings

    def _report(self) -> None:
        for listener in list(self.listeners):
            listener()


class JobBar:
    """It shows one `job`, which other bars may show too, and touches the view only inside `guard`.

    `changed` is called whenever it has been drawn.
    """

    def __init__(self, guard: Callable[[], AbstractContextManager[None]], changed: Callable[[], object]) -> None:
        self._guard, self._changed = guard, changed
        self.job: Job | None = None
        self._then: Callable[[Job], object] = lambda job: None
        self._bar, self._doing = w.FloatProgress(max=1), words(classes="faint")
        _bars[key := uuid.uuid4().hex] = self
        # link.js reads the key from the class.
        self.cancel = button("Cancel", self.stop, f"stops-{key}")
        self.progress = row(self._bar, self._doing)
        self._draw()

    def start(self, job: Job, then: Callable[[Job], object]) -> None:
        self.follow(job, then)
        job.start()

    def follow(self, job: Job, then: Callable[[Job], object]) -> None:
        """`then` is called once the job has ended, unless the bar has left it."""
        self.leave()
        self.job, self._then = job, then
        job.listeners.append(self._update)
        self._update()

    def leave(self) -> None:
        """A job that no bar shows is cancelled, since no button would be left for that."""
        job, self.job = self.job, None
        if job:
            job.listeners = [each for each in job.listeners if each != self._update]
            if not job.listeners:
                job.cancel()

    def stop(self) -> None:
        if job := self.job:
            job.cancel()
            self._update()

    def _update(self) -> None:
        with self._guard():
            if ended := self.job if self.job and self.job.ended else None:
                self.job = None
            self._draw()
            self._changed()
            if ended:
                self._then(ended)

    def _draw(self) -> None:
        job = self.job
        self.cancel.disabled, self._bar.value = not job or job.cancelled, job.done if job else 0
        say(self._doing, "" if not job else "Cancelling…" if job.cancelled else f"{job.title}: {job.doing}")
        reveal(self.progress, job)


def stop_bar(key: object) -> None:
    if bar := _bars.get(str(key)):
        bar.stop()
