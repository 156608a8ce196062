"""A view's one job at a time: its progress, and the button that cancels it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import ipywidgets as w

from perflab.widgets.controls import button, reveal, row, say, words
from perflab.widgets.jobs import Job
from perflab.widgets.rows import Act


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
