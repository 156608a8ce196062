"""Where spans go while a trace records.

A span's values go into one flat list. An object for each would set off the garbage collector, whose pauses would
land in the user's spans.
"""

import asyncio
import itertools
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

USER = "span"
STILL_OPEN = "still open"
# The public function raises where there is no loop, which costs more than the rest of a span.
_running_loop = asyncio._get_running_loop

# The log, the span's serial number (inverted, if it is not kept), its thread's id, its task's, and what it adds to.
Opened = tuple["SpanLog", int, int, int, "_Loading | None"]


class Logged(NamedTuple):
    """A finished span. Times are nanoseconds of `time.perf_counter_ns`, which all processes of a machine share."""

    name: str
    category: str
    source: str
    start: int
    end: int
    pid: int
    tid: int
    thread: str
    task: int
    detail: str


@dataclass(slots=True)
class _Loading:
    """A thread's time in loading data. Loads that overlap count once."""

    running: int = 0
    since: int = 0
    total: int = 0

    def advance(self, now: int, change: int = 0) -> None:
        self.total += now - self.since if self.running else 0
        self.since = now
        self.running += change


class _Thread(threading.local):
    def __init__(self) -> None:
        self.loading = _Loading()
        self.identity = threading.get_native_id(), threading.current_thread().name


def current_task() -> int:
    """A number for the running asyncio task, or 0."""
    loop = _running_loop()
    return id(asyncio.current_task(loop)) if loop else 0


class SpanLog:
    """Keeps spans while `keeping` is set, until it has used its `room`. Data loading is timed regardless."""

    def __init__(self, room: int, clock: Callable[[], int] = time.perf_counter_ns) -> None:
        self.keeping = False
        self.room = room
        self.dropped: Counter[str] = Counter()
        self._clock = clock
        self._here = _Thread()
        self._serials = itertools.count()
        self._lock = threading.Lock()
        self._rows: list[Any] = []
        self._ends: dict[int, int] = {}
        self._errors: dict[int, str] = {}
        self._adopted: list[Logged] = []
        self._cut: dict[int, str] = {}

    def open(self, name: str, category: str, source: str = USER, keep: bool = True) -> Opened:
        thread, serial = self._here.identity, next(self._serials)
        task = id(asyncio.current_task(loop)) if (loop := _running_loop()) else 0
        if loading := self._here.loading if category == "data" else None:
            loading.advance(self._clock(), 1)
        if keep and self.keeping:
            if self.room > 0:
                self.room -= 1
                self._rows.extend((serial, name, category, source, thread, task, self._clock()))
                return self, serial, thread[0], task, loading
            with self._lock:
                self.dropped[str(category)] += 1
        return self, ~serial, thread[0], task, loading

    def close(self, opened: list[Opened], error: type[BaseException] | None = None) -> None:
        """End the caller's own latest span among `opened` or, if it has none there, the latest."""
        now = self._clock()
        try:
            entry = opened[-1]
            if len(opened) > 1:
                owner = self._here.identity[0], current_task()
                entry = next((each for each in opened[::-1] if each[2:4] == owner), entry)
            opened.remove(entry)
        except (IndexError, ValueError):
            return  # Another thread ended it just now.
        log, serial, _, _, loading = entry
        if serial >= 0:
            log._ends[serial] = now
            if error:
                log._errors[serial] = f"raised {error.__name__}"
        if loading:
            loading.advance(now, -1)

    def open_aside(self, name: str, category: str, source: str) -> Callable[[float], None]:
        """For work that runs in the background from now on. What this returns is to be given its seconds."""
        start, (tid, thread), task = self._clock(), self._here.identity, 1 + next(self._serials)
        begun = Logged(name, category, source, start, start, os.getpid(), tid, thread, task, "")
        return lambda seconds: self.adopt([begun._replace(end=start + round(seconds * 1e9))])

    def adopt(self, spans: Iterable[Logged]) -> None:
        """Take in the spans of another process."""
        for each in spans if self.keeping else ():
            if self.room > 0:
                self.room -= 1
                self._adopted.append(each)
            else:
                self.dropped[each.category] += 1

    def take(self, now: int) -> list[Logged]:
        """The spans kept since the last call. Those that are open end `now`."""
        rows, spans, self._rows, self._adopted = self._rows, self._adopted, [], []
        pid = os.getpid()
        for serial, name, category, source, (tid, thread), task, start in zip(*[iter(rows)] * 7, strict=True):
            end, detail = self._ends.pop(serial, None), self._errors.pop(serial, "")
            if end is None:
                end, detail, self._cut[serial] = max(now, start), STILL_OPEN, str(name)
            spans.append(Logged(str(name), str(category), source, start, end, pid, tid, thread, task, detail))
        return spans

    def never_ended(self) -> list[str]:
        return [name for serial, name in self._cut.items() if serial not in self._ends]

    def take_loading(self, now: int) -> int:
        """For how long the calling thread has been loading data, since it last asked."""
        loading = self._here.loading
        loading.advance(now)
        total, loading.total = loading.total, 0
        return total
