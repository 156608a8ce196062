"""Temporary folders that are named after their process, so that those of a killed one can be removed later."""

import contextlib
import functools
import os
import platform
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import psutil


@contextlib.contextmanager
def temporary_folder(parent: Path | None = None) -> Iterator[Path]:
    folder, owner = new_folder(parent or Path(tempfile.gettempdir())), os.getpid()
    try:
        yield folder
    finally:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)


def new_folder(parent: Path) -> Path:
    """A private, hidden folder, for the caller to remove."""
    _remove_leftovers(parent := parent.absolute())
    return Path(tempfile.mkdtemp(prefix=f"{_prefix()}{os.getpid()}-", dir=parent))


@functools.cache
def _prefix() -> str:
    """A process id means something only on its own host and in its own container, and a disk may be shared."""
    place = platform.node()
    with contextlib.suppress(OSError):
        place += os.readlink("/proc/self/ns/pid")
    return f".perflab-{zlib.crc32(place.encode()):08x}-"


def is_in_use(parent: Path) -> bool:
    """Whether a process on this host that is still alive has a temporary folder there."""
    return any(psutil.pid_exists(owner) for _, owner in _owned(parent))


@functools.lru_cache(maxsize=64)
def _remove_leftovers(parent: Path) -> None:
    """Once for each place, since it may be crowded."""
    for folder, owner in _owned(parent):
        if not psutil.pid_exists(owner):
            shutil.rmtree(folder, ignore_errors=True)


def _owned(parent: Path) -> Iterator[tuple[Path, int]]:
    ours = re.compile(re.escape(_prefix()) + r"(\d{1,9})-\w{8}")
    with contextlib.suppress(OSError):
        yield from ((parent / name, int(found[1])) for name in os.listdir(parent) if (found := ours.fullmatch(name)))
