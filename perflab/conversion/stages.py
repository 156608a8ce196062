"""The account of a conversion's time. Every moment belongs to exactly one stage: the innermost that is open."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from perflab.core.span import span

IMPORT = "import"
OTHER = "other"


class Stretch(NamedTuple):
    """`subject` is what the stage was working on, such as a function's name."""

    stage: str
    subject: str
    start_s: float
    duration_s: float


class StageLog:
    """Only the thread that made it is recorded, and only until `close`.

    `failed` is the stage in which an error arose that no stage caught, unless other stages ran well afterwards.
    """

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self.stretches: list[Stretch] = []
        self.calls: Counter[str] = Counter()
        self.failed: str | None = None
        self._clock = clock
        self._owner: int | None = threading.get_ident()
        self._open = [(OTHER, "")]
        self._origins: list[tuple[BaseException, str]] = []
        self._began = self._mark = clock()

    @property
    def current(self) -> str:
        return self._open[-1][0]

    @property
    def recording(self) -> bool:
        return threading.get_ident() == self._owner

    @contextlib.contextmanager
    def stage(self, name: str, subject: str | None = None) -> Iterator[None]:
        """With no `subject`, it has that of the stage around it."""
        if not self.recording:
            yield
            return
        self._cut()
        self.calls[name] += name != self.current
        self._open.append((name, self._open[-1][1] if subject is None else subject))
        failed = None
        try:
            with span(name, "conversion"):
                yield
        except BaseException as error:
            failed = self.origin(error) or name
            # Frameworks try imports that are meant to fail.
            self._origins += [] if isinstance(error, ImportError) else [(error, failed)]
            raise
        finally:
            if self.recording:
                self._cut()
            self._open.pop()
            if len(self._open) == 1 and name != IMPORT:
                self.failed = failed

    def origin(self, error: BaseException | None) -> str | None:
        """The stage that the error, or one that caused it, was first seen in."""
        chain: list[BaseException] = []
        while error is not None and not any(error is each for each in chain):
            chain.append(error)
            error = error.__cause__ or error.__context__
        return next((stage for seen, stage in self._origins if any(seen is each for each in chain)), None)

    def close(self) -> None:
        self._cut()
        self._owner = None

    def _cut(self) -> None:
        now = self._clock()
        stage, subject = self._open[-1]
        start = self._mark - self._began
        if self.stretches and self.stretches[-1][:2] == (stage, subject):
            start = self.stretches.pop().start_s
        self.stretches.append(Stretch(stage, subject, start, now - self._began - start))
        self._mark = now
