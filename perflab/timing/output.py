"""What code prints when it is run again and again: that of its first call is shown, and the rest is counted."""

import contextlib
import ctypes
import functools
import io
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import IO, Any

from perflab.core import units
from perflab.core.findings import Finding, advice
from perflab.core.notebook import current_shell

# Showing text costs more than much code takes, so a first call's waits until it has been timed, or for this long.
_HELD_S = 0.5
_MOST_BYTES_LATE, _MOST_LINES_LATE = 1000, 5
_ABSENT = object()


class _Tally(io.RawIOBase):
    def __init__(self) -> None:
        self.lines, self.start, self.is_open_line = 0, b"", False

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if text := bytes(data):
            self.lines += text.count(b"\n")
            self.start += text[: _MOST_BYTES_LATE - len(self.start)]
            self.is_open_line = not text.endswith(b"\n")
        return len(text)


class RepeatedOutput:
    """It covers prints, warnings, log records, displays, figures, and what native code and children write.

    `sys.stdout` and `sys.stderr` stay the objects that they are, and only their methods are shadowed, since a logging
    handler or a progress bar holds the object itself. All switching is done outside the timed part.
    """

    def __init__(self) -> None:
        self._tallies = _Tally(), _Tally()
        # A real text file takes a write in C, as the streams of a script do.
        self._sinks = [io.TextIOWrapper(io.BufferedWriter(each), "utf-8", "replace", "") for each in self._tallies]
        self._native: IO[bytes] | None = None
        self._native_tally = _Tally()
        self._displays = self._shown_late = 0
        self._has_shown = [False, False]

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        """Around a first call."""
        held: list[Callable[[], object]] = []
        due, pid, is_over = time.monotonic() + _HELD_S, os.getpid(), False

        def release() -> None:
            pending, held[:] = held[:], []
            for step in pending if os.getpid() == pid else ():
                step()

        def later(stream: Any, name: str, method: Callable[..., object], *text: str) -> object:
            if is_over:
                # The code has kept this function, as a csv.writer does.
                return getattr(stream, name)(*text)
            if text and not isinstance(text[0], str):
                raise TypeError(f"write() argument must be str, not {type(text[0]).__name__}")
            self._has_shown[stream is sys.stderr] |= any(text)
            if time.monotonic() < due and os.getpid() == pid:
                held.append(functools.partial(method, *text))
                return len(text[0]) if text else None
            release()
            return method(*text)

        try:
            with contextlib.ExitStack() as stack:
                for stream in {id(each): each for each in (sys.stdout, sys.stderr) if each}.values():
                    for name in ("write", "flush"):
                        _shadow(stack, stream, **{name: functools.partial(later, stream, name, getattr(stream, name))})
                yield
        finally:
            is_over = True
            release()

    @contextlib.contextmanager
    def left_out(self) -> Iterator[None]:
        """Around later calls."""
        with contextlib.ExitStack() as stack:
            self._divert_descriptors(stack)
            for stream, sink in zip((sys.stdout, sys.stderr), self._sinks, strict=True):
                stack.callback(sink.flush)
                _shadow(stack, stream, write=sink.write, flush=sink.flush)
            if shell := current_shell():
                _shadow(stack, shell.display_pub, publish=self._count_display, clear_output=lambda wait=False: None)
            if pyplot := sys.modules.get("matplotlib.pyplot"):
                stack.callback(self._close_figures, pyplot, set(pyplot.get_fignums()))
            yield
        self._show_what_is_new()

    def close(self) -> None:
        if self._native:
            self._native.close()
            self._native = None

    @property
    def findings(self) -> list[Finding]:
        lines = sum(each.lines + each.is_open_line for each in (*self._tallies, self._native_tally))
        lines -= self._shown_late
        counts = [units.counted(count, noun) for count, noun in ((lines, "line"), (self._displays, "display")) if count]
        return advice(
            "printing",
            f"Output is shown only once. Later calls gave {' and '.join(counts)} more, which went nowhere: "
            "the times include making that output, but not showing it.",
        ) * bool(counts)

    def _show_what_is_new(self) -> None:
        """A stream on which the first call was silent gets its first few lines, or a late warning would go unseen."""
        for number, (tally, stream) in enumerate(zip(self._tallies, (sys.stdout, sys.stderr), strict=True)):
            if tally.start and stream and not self._has_shown[number]:
                lines = dict.fromkeys(tally.start.decode(errors="replace").splitlines()[:_MOST_LINES_LATE])
                self._has_shown[number], self._shown_late = True, self._shown_late + len(lines)
                print(*lines, sep="\n", file=stream, flush=True)

    def _divert_descriptors(self, stack: contextlib.ExitStack) -> None:
        # Without a temporary folder, or with a closed descriptor, native output is left as it is.
        with contextlib.suppress(OSError):
            self._native = native = self._native or tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
            _flush_buffers()
            stack.callback(self._count_native, native)
            for descriptor in (1, 2):
                stack.callback(os.close, original := os.dup(descriptor))
                stack.callback(os.dup2, original, descriptor)
                os.dup2(native.fileno(), descriptor)
            stack.callback(_flush_buffers)

    def _count_native(self, file: IO[bytes]) -> None:
        if file.seek(0, os.SEEK_END):
            file.seek(0)
            while chunk := file.read(1 << 20):
                self._native_tally.write(chunk)
            file.truncate(0)

    def _count_display(self, *arguments: object, **keywords: object) -> None:
        self._displays += 1

    def _close_figures(self, pyplot: Any, before: set[int]) -> None:
        """A notebook shows every open figure when its cell ends."""
        for number in set(pyplot.get_fignums()) - before:
            pyplot.close(number)
            self._displays += 1


def _shadow(stack: contextlib.ExitStack, owner: object, **methods: object) -> None:
    if not isinstance(own := getattr(owner, "__dict__", None), dict):
        return
    for name, method in methods.items():
        stack.callback(_put_back, own, name, own.get(name, _ABSENT))
        own[name] = method


def _put_back(own: dict[str, object], name: str, before: object) -> None:
    own.pop(name, None) if before is _ABSENT else own.update({name: before})


def _flush_buffers() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream and not stream.closed:
            stream.flush()
    if os.name != "nt":
        _libc().fflush(None)


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
