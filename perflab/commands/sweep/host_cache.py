"""What sweeps keep on a host: the lock that lets one measure at a time, and the models that were sent there."""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from perflab.core.errors import PerflabError

_KEPT_S = 24 * 3600
_POLL_S = 0.1


def host_cache() -> Path:
    """One folder for each user, which nobody else can write to."""
    user = os.getuid() if hasattr(os, "getuid") else None
    folder = Path(tempfile.gettempdir(), f"perflab-sweeps-{user or 0}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if user is not None and (folder.lstat().st_uid != user or folder.is_symlink()):
        raise PerflabError(f"{str(folder)!r} belongs to another user. Remove it, or set TMPDIR.")
    return folder


@contextlib.contextmanager
def alone_on_this_host(while_waiting: Callable[[], object]) -> Iterator[None]:
    """The system lifts the lock of a process that is killed."""
    lock = filelock.FileLock(host_cache() / "measuring.lock")
    while True:
        with contextlib.suppress(filelock.Timeout):
            lock.acquire(timeout=_POLL_S)
            break
        while_waiting()
    try:
        yield
    finally:
        lock.release()


def find_model(digest: str) -> Path | None:
    with contextlib.suppress(FileNotFoundError):
        os.utime(folder := host_cache() / f"model-{digest}")
        return folder
    return None


def receive(shipment: str, name: str, data: bytes) -> None:
    """Add to one of a model's files. Nothing is found until `seal`."""
    file = host_cache() / f"arriving-{shipment}" / name
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as stream:
        stream.write(data)


def seal(shipment: str, digest: str) -> None:
    arrived = host_cache() / f"arriving-{shipment}"
    try:
        arrived.rename(host_cache() / f"model-{digest}")
    except OSError:
        shutil.rmtree(arrived, ignore_errors=True)
        if not find_model(digest):
            raise
    _clear_out()


def call_off(sweep: str) -> None:
    """Stop the points of a sweep that are under way on this host, which an executor can't."""
    (host_cache() / f"stop-{sweep}").mkdir(exist_ok=True)
    _clear_out()


def is_called_off(sweep: str) -> bool:
    return (host_cache() / f"stop-{sweep}").exists()


def _clear_out() -> None:
    for folder in host_cache().iterdir():
        with contextlib.suppress(OSError):
            if folder.is_dir() and folder.stat().st_mtime < time.time() - _KEPT_S:
                shutil.rmtree(folder)
