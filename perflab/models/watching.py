"""What the user's code depends on beside its arguments, learnt by watching it run."""

import contextlib
import functools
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
# These raise no audit event.
_LOOKS = ((os, ("stat", "lstat", "access")), (os.path, ("exists", "isfile", "isdir")))


@dataclass
class Reads:
    """The files and folders that were read or looked for, each as it was then.

    Of `folders`, only that they were there is known. `complete` is false if more may have been read.
    """

    stamps: dict[str, Stamp | None] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    complete: bool = True

    def are_unchanged(self) -> bool:
        same = all(stamp(path) == earlier for path, earlier in self.stamps.items())
        return self.complete and same and all(map(os.path.isdir, self.folders))


@contextlib.contextmanager
def files_read(*known: Path) -> Iterator[Reads]:
    """In a worker, since an audit hook can't be taken out. Installed packages are left out, and what is `known`."""
    reads, active = Reads(), True
    skipped = [*known, *map(Path, ("/proc", "/sys", "/dev", os.path.dirname(os.__file__)))]

    def note(given: Any, only_looked: bool = False) -> None:
        nonlocal active
        if not active or not isinstance(given, str | bytes | os.PathLike):
            return
        # As it was given, since a relative path means another file in another working folder.
        name, active = os.fsdecode(given), False
        try:
            path = Path(os.path.abspath(name))
            if any(map(path.is_relative_to, skipped)) or {"site-packages", "__pycache__"} & {*path.parts}:
                return
            if only_looked and os.path.isdir(name):
                reads.folders.add(name)
            else:
                reads.stamps.setdefault(name, stamp(name))
        finally:
            active = True

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        reads.complete &= not active or event not in _OUT_OF_SIGHT
        if event == "open" and not arguments[2] & os.O_WRONLY:
            note(arguments[0])
        elif event in ("os.listdir", "os.scandir") and "importlib" not in sys._getframe(1).f_code.co_filename:
            note(arguments[0] or ".")

    def watched(look: Callable[..., Any], path: Any, *arguments: Any, **keywords: Any) -> Any:
        note(path, only_looked=True)
        return look(path, *arguments, **keywords)

    sys.addaudithook(hook)
    originals = [(owner, name, getattr(owner, name)) for owner, names in _LOOKS for name in names]
    try:
        for owner, name, look in originals:
            setattr(owner, name, functools.partial(watched, look))
        yield reads
    finally:
        active = False
        for owner, name, look in originals:
            setattr(owner, name, look)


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
