"""A private folder for the files that frameworks generate: one a process, inside a place that may be the user's."""

import atexit
import contextlib
import os
import platform
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import psutil

from perflab.core.errors import PerflabError
from perflab.core.files import as_path

_folders: dict[tuple[int, Path], Path] = {}


@contextlib.contextmanager
def scratch_folder(place: object = None) -> Iterator[Path]:
    """It goes when the block ends if it is empty then, and otherwise when the process does."""
    parent = Path(tempfile.gettempdir()) if place is None else as_path(place, "scratch folder").absolute()
    key = os.getpid(), parent
    try:
        if key not in _folders:
            parent.mkdir(parents=True, exist_ok=True)
            _remove_leftovers(parent)
        if key not in _folders or not _folders[key].is_dir():
            _folders[key] = Path(tempfile.mkdtemp(prefix=f"{_prefix()}{os.getpid()}-", dir=parent))
    except OSError as error:
        raise PerflabError(f"Can't make a scratch folder in {str(parent)!r}: {error.strerror}.") from None
    try:
        yield _folders[key]
    finally:
        with contextlib.suppress(OSError):
            _folders[key].rmdir()


def _prefix() -> str:
    """A process id means something only on its own host, and the place may be on a shared disk."""
    return f"perflab-scratch-{zlib.crc32(platform.node().encode()):08x}-"


def _remove_leftovers(parent: Path) -> None:
    ours = re.compile(re.escape(_prefix()) + r"(\d{1,9})-\w{8}")
    for name in os.listdir(parent):
        if (found := ours.fullmatch(name)) and not psutil.pid_exists(int(found[1])):
            shutil.rmtree(parent / name, ignore_errors=True)


@atexit.register
def _remove_own() -> None:
    for (pid, _), folder in _folders.items():
        if pid == os.getpid():
            shutil.rmtree(folder, ignore_errors=True)
