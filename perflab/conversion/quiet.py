"""Keeping a framework's prints, warnings and log records out of the cell, for the result."""

import contextlib
import io
import logging
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import TextIO

from perflab.core.forks import undone_in_children
from perflab.workers.capture import Captured, captured_output


class _Switch(io.TextIOBase):
    """A module that is imported meanwhile may keep this as its stream, so afterwards it leads to the real one."""

    def __init__(self, real: TextIO, kept: list[str]) -> None:
        self.real = real
        self.kept: list[str] | None = kept
        # While the dashboard converts on a thread of its own, the main one is running the user's cells.
        self._passed = None if threading.current_thread() is threading.main_thread() else threading.main_thread()

    def write(self, text: str) -> int:
        if self.kept is None or threading.current_thread() is self._passed:
            return self.real.write(text)
        self.kept.append(text)
        return len(text)

    def flush(self) -> None:
        if (self.kept is None or threading.current_thread() is self._passed) and not self.real.closed:
            self.real.flush()

    def fileno(self) -> int:
        return self.real.fileno()


@contextlib.contextmanager
def quietly() -> Iterator[Captured]:
    kept: list[str] = []
    out, err, native = _Switch(sys.stdout, kept), _Switch(sys.stderr, kept), Captured()
    captured = Captured()

    def let_through() -> None:
        _point_handlers({id(out): out.real, id(err): err.real})
        out.kept = err.kept = None

    try:
        _point_handlers({id(out.real): out, id(err.real): err})
        with (
            captured_output() as native,
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            warnings.catch_warnings(),
            undone_in_children(let_through),
        ):
            yield captured
    finally:
        let_through()
        captured.text = "".join(kept) + native.text


def _point_handlers(streams: dict[int, object]) -> None:
    for logger in [logging.root, *logging.root.manager.loggerDict.values()]:
        for handler in getattr(logger, "handlers", ()):
            if (stream := streams.get(id(vars(handler).get("stream")))) is not None:
                handler.stream = stream
