"""What the user's code depends on beside its arguments, learnt by watching it run."""

import contextlib
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from perflab.core.stamps import Stamp, stamp

_OUT_OF_SIGHT = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "socket.connect", "sqlite3.connect")


@dataclass
class Reads:
    """The files and folders that were read, each as it was then. `complete` is false if more may have been."""

    stamps: dict[str, Stamp | None] = field(default_factory=dict)
    complete: bool = True


@contextlib.contextmanager
def files_read(*known: Path) -> Iterator[Reads]:
    """In a worker, since an audit hook can't be taken out. Installed packages are left out, and what is `known`."""
    reads, active = Reads(), True
    skipped = [*known, *map(Path, ("/proc", "/sys", "/dev", os.path.dirname(os.__file__)))]

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if not active:
            return
        reads.complete &= event not in _OUT_OF_SIGHT
        if event == "open":
            if arguments[2] & os.O_WRONLY:
                return
        elif event not in ("os.listdir", "os.scandir") or "importlib" in sys._getframe(1).f_code.co_filename:
            return
        if not isinstance(arguments[0], int):
            given = os.fsdecode(arguments[0] or ".")
            path = Path(os.path.abspath(given))
            if not any(map(path.is_relative_to, skipped)) and not {"site-packages", "__pycache__"} & {*path.parts}:
                # As it was given, since a relative path means another file in another working folder.
                reads.stamps.setdefault(given, stamp(path))

    sys.addaudithook(hook)
    try:
        yield reads
    finally:
        active = False


def calls_made(run: Callable[[], object]) -> list[tuple[CodeType | str, int]] | None:
    """Each function that `run` calls, in order, and how often. None while a profiler is at work."""
    if sys.getprofile() is not None:
        return None
    calls = Counter[CodeType | str]()

    def note(frame: FrameType, event: str, function: Any) -> None:
        if event == "call":
            calls[frame.f_code] += 1
        elif event == "c_call":
            calls[function.__qualname__] += 1

    try:
        sys.setprofile(note)
        run()
    finally:
        sys.setprofile(None)
    return list(calls.items())
