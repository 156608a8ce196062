"""A progress line on long work, or in a notebook the table of a race. Neither leaves anything behind."""

import contextlib
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Self

from tqdm import tqdm

from perflab.core.kinds import catalogue
from perflab.core.notebook import in_kernel

_DELAY_S = 1.5
_REFRESH_S = 0.5
# A table is drawn at most this often, and takes at most one part in so many of the time.
_TABLE_REFRESH_S, _WORK_PER_DRAWING = 0.25, 30
_LAYOUT = "{desc} {percentage:3.0f}%|{bar:20}| {elapsed}"

# Takes the share that is done, and what is going on.
Watcher = Callable[[float, str], None]
# Takes the standings of a race.
Follower = Callable[[Any], None]
_watchers: ContextVar[tuple[Watcher | None, Follower | None]] = ContextVar("watchers", default=(None, None))
_foreground: set["Progress"] = set()


@contextlib.contextmanager
def watched_by(watcher: Watcher, follower: Follower | None = None) -> Iterator[None]:
    """Work that this thread starts draws nothing, and calls `watcher` at every tick. It may raise, to end the work.

    The `follower` is called whenever a notebook would have had its table drawn.
    """
    token = _watchers.set((watcher, follower))
    try:
        yield
    finally:
        _watchers.reset(token)


def work_in_foreground() -> bool:
    """Whether a command that no watcher started is at work, in a cell for one."""
    return bool(_foreground)


class Progress:
    """Draws only when it is called: a live tqdm bar has a thread, which would disturb a measurement."""

    def __init__(self, title: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._title = title
        self._clock = clock
        self._started = clock()
        self._due = self._started + _DELAY_S
        self._drawn = False
        self._done, self._doing = 0.0, "starting"
        self._handle: Any = None
        self._watcher, self._follower = _watchers.get()
        self._standings: Callable[[], Any] | None = None

    def follow(self, standings: Callable[[], Any]) -> None:
        """In a notebook, show these from now on. Only `show` draws them, since `tick` may come during a turn."""
        if self._follower or (in_kernel() and not self._watcher):
            self._standings = standings
            self._draw_table()
            self._due = self._clock()

    def show(self, done: float, doing: str) -> None:
        """Say what is going on, and which share of the work is `done`."""
        self._done, self._doing = done, doing
        if self._standings and (began := self._clock()) >= self._due:
            self._draw_table()
            self._due = began + max(_TABLE_REFRESH_S, _WORK_PER_DRAWING * (self._clock() - began))
        self.tick()

    def tick(self) -> None:
        """Draw, if it is time to. Whoever waits for long calls this meanwhile."""
        if self._watcher:
            return self._watcher(self._done, self._doing)
        now = self._clock()
        if now < self._due or self._standings:
            return
        self._due = now + _REFRESH_S
        self._drawn = True
        prefix = f"perflab {self._title}: {self._doing}"
        self._draw(tqdm.format_meter(min(self._done, 1), 1, now - self._started, prefix=prefix, bar_format=_LAYOUT))

    def __enter__(self) -> Self:
        if not self._watcher:
            _foreground.add(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _foreground.discard(self)
        if self._drawn:
            self._draw("")

    def _draw_table(self) -> None:
        assert self._standings is not None
        if self._follower:
            return self._follower(self._standings())
        self._drawn = True
        status = f"{self._clock() - self._started:.0f} s so far · {min(self._done, 1):.0%} of the budget used"
        self._display(catalogue().interim(f"perflab {self._title}", status, self._standings()))

    def _display(self, formats: dict[str, str]) -> None:
        from IPython.display import display

        if self._handle is None:
            self._handle = display(formats, raw=True, display_id=True)
        else:
            self._handle.update(formats, raw=True)

    def _draw(self, line: str) -> None:
        if in_kernel():
            self._display({"text/plain": line} if line else {})
        elif sys.stderr is not None and sys.stderr.isatty():
            width = shutil.get_terminal_size().columns - 1
            print(f"\r{line[:width]:<{width}}\r", end="", file=sys.stderr, flush=True)
