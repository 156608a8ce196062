"""A private folder for the files that frameworks generate: one a process, inside a place that may be the user's."""

import atexit
import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from perflab.core.errors import PerflabError
from perflab.core.files import as_path
from perflab.core.temporary import new_folder

_folders: dict[tuple[int, Path], Path] = {}


@contextlib.contextmanager
def scratch_folder(place: object = None) -> Iterator[Path]:
    """It goes when the block ends if it is empty then, and otherwise when the process does."""
    parent = Path(tempfile.gettempdir()) if place is None else as_path(place, "scratch folder").absolute()
    key = os.getpid(), parent
    try:
        if key not in _folders or not _folders[key].is_dir():
            parent.mkdir(parents=True, exist_ok=True)
            _folders[key] = new_folder(parent)
    except OSError as error:
        raise PerflabError(f"Can't make a scratch folder in {str(parent)!r}: {error.strerror}.") from None
    try:
        yield _folders[key]
    finally:
        with contextlib.suppress(OSError):
            if os.getpid() == key[0]:
                _folders[key].rmdir()


@atexit.register
def _remove_own() -> None:
    for (pid, _), folder in _folders.items():
        if pid == os.getpid():
            shutil.rmtree(folder, ignore_errors=True)
