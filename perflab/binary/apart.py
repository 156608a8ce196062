"""Calls made in a process of their own. A damaged file can crash a native library, or make it run for ever."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, Self, TypeVar

from perflab.core.errors import summarise
from perflab.core.interrupts import defers_interrupts
from perflab.workers.serving import die_with

T = TypeVar("T")
_START = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "import perflab; settings = perflab.own_settings(); settings.__enter__(); "
    "from perflab.binary.apart import serve; serve(int(sys.argv[1]))"
)
_SECONDS, _BYTES_A_SECOND = 60, 200_000
_MEMORY, _MEMORY_A_BYTE = 1 << 29, 40


class Failed(Exception):
    """The call raised, crashed or ran out of time."""


class Apart:
    """The process starts with the first call, and again after a crash."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()

    @defers_interrupts
    def start(self) -> subprocess.Popen[bytes]:
        """Ahead of a call, so that Python starts up meanwhile."""
        self._process = self._process or _start()
        return self._process

    def call(self, function: Callable[..., T], *arguments: Any, size: int = 0) -> T:
        """The time and the memory that it may take grow with `size`, the bytes that it has to read."""
        process = self.start()
        assert process.stdin
        assert process.stdout
        seconds = _SECONDS + size / _BYTES_A_SECOND
        alarm = threading.Timer(seconds, process.kill)
        try:
            alarm.start()
            pickle.dump((function, arguments, _MEMORY + _MEMORY_A_BYTE * size), process.stdin)
            process.stdin.flush()
            failure, value = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._stop()
            raise Failed(f"it crashed, or took more than {seconds:.0f} s") from None
        finally:
            alarm.cancel()
            if alarm.is_alive():
                alarm.join()
        if failure:
            raise Failed(failure)
        return value  # type: ignore[no-any-return]

    def _stop(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            with contextlib.suppress(OSError), process:
                pass


def _start() -> subprocess.Popen[bytes]:
    root = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    # The empty entry is the working folder, which may be the very one that is being measured.
    paths = [path for path in sys.path if isinstance(path, str) and path]
    command = [sys.executable, "-S", "-c", _START, str(os.getpid()), *paths, root]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment)


def serve(parent: int) -> None:
    die_with(parent)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while True:
        function, arguments, memory = pickle.load(sys.stdin.buffer)
        _limit(memory)
        reply: tuple[str | None, object]
        try:
            reply = None, function(*arguments)
        except Exception as error:
            reply = summarise(error)[:200], None
        pickle.dump(reply, replies)
        replies.flush()


def _limit(memory: int) -> None:
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (memory, resource.getrlimit(resource.RLIMIT_DATA)[1]))
