"""Values and their files, kept by key in a private folder that the user's processes share. Any failure is a miss."""

import contextlib
import os
import pickle
import re
import shutil
import stat
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from perflab.core import checks
from perflab.core.errors import PerflabError
from perflab.core.interrupts import defers_interrupts
from perflab.core.temporary import is_in_use, temporary_folder
from perflab.models.files import file_digest

_USUAL_CAP = "5GB"
_ENTRY = re.compile(r"([a-z]+)-[0-9a-f]{40}")
_RECORD, _FILES = "record", "files"
# The cache is never what fills a disk.
_LEFT_FREE_BYTES = 2 * 10**9
# Most entries are tiny, and each must be looked at to hold the cap.
_MOST_ENTRIES = 1000
# The cap that each folder was last held to.
_caps: dict[Path, float] = {}


@dataclass(frozen=True)
class Entry:
    """The first word of a key says what `kind` of thing is kept under it."""

    path: Path
    kind: str
    file_bytes: int
    used_at: float


class DiskCache:
    """An entry appears and goes in one step. One whose files were handed out stays until `close`."""

    def __init__(self) -> None:
        home = os.environ.get("PERFLAB_CACHE") or platformdirs.user_cache_dir("perflab", appauthor=False)
        self.folder = Path(os.path.expanduser(home), "derived")
        self.cap = checks.size("cache's size (PERFLAB_CACHE_SIZE)", os.environ.get("PERFLAB_CACHE_SIZE") or _USUAL_CAP)
        self._holds, self._grew = contextlib.ExitStack(), False

    def get(self, key: str) -> tuple[bytes, Path] | None:
        """The value, and the folder of its files."""
        if not self.cap or not self.is_private():
            return None
        entry = (self.folder / key).absolute()
        with contextlib.suppress(OSError, zlib.error, ValueError, pickle.UnpicklingError):
            # The compression's checksum tells a damaged record.
            value, digests = pickle.loads(zlib.decompress((entry / _RECORD).read_bytes()))
            if digests:
                self._holds.enter_context(temporary_folder(entry))
            if _digests(entry / _FILES) == digests:
                os.utime(entry / _RECORD)
                return value, entry / _FILES
        return None

    def put(self, key: str, value: bytes, files: Path | None = None) -> None:
        """`files` is a folder, which is copied."""
        with contextlib.suppress(OSError, PerflabError):
            size = len(value) + (_size(files) if files else 0)
            if size > self.cap:
                return
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            if not self.is_private() or shutil.disk_usage(self.folder).free < size + _LEFT_FREE_BYTES:
                return
            self._grew = True
            with temporary_folder(self.folder) as scratch:
                (draft := scratch / "new").mkdir()
                if files:
                    shutil.copytree(files, draft / _FILES)
                record = pickle.dumps((value, _digests(files) if files else {}))
                (draft / _RECORD).write_bytes(zlib.compress(record, 0))
                self._remove(self.folder / key)
                draft.rename(self.folder / key)

    def entries(self) -> Iterator[Entry]:
        for path in self.folder.iterdir() if self.is_private() else ():
            with contextlib.suppress(OSError):
                if named := _ENTRY.fullmatch(path.name):
                    used_at = (path / _RECORD).stat().st_mtime if (path / _RECORD).exists() else 0
                    yield Entry(path, named[1], _size(path), used_at)

    def shrink(self, most_bytes: float) -> None:
        """What was used longest ago goes first."""
        entries = sorted(self.entries(), key=lambda entry: entry.used_at)
        total = sum(entry.file_bytes for entry in entries)
        for place, entry in enumerate(entries):
            if (total > most_bytes or not most_bytes or len(entries) - place > _MOST_ENTRIES) and self._remove(
                entry.path
            ):
                total -= entry.file_bytes

    @defers_interrupts
    def close(self) -> None:
        self._holds.close()
        if self.cap and (self._grew or _caps.get(self.folder) != self.cap):
            _caps[self.folder] = self.cap
            self.shrink(self.cap)

    def is_private(self) -> bool:
        """Records are pickles, so whoever can write one can run code as the user."""
        try:
            status = self.folder.lstat()
        except OSError:
            return False
        owned = os.name == "nt" or (status.st_uid == os.geteuid() and not status.st_mode & 0o077)
        return owned and stat.S_ISDIR(status.st_mode)

    def _remove(self, entry: Path) -> bool:
        with contextlib.suppress(OSError):
            if not is_in_use(entry):
                with temporary_folder(self.folder) as scratch:
                    entry.rename(scratch / "old")
                return True
        return False


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def _digests(folder: Path) -> Mapping[str, str]:
    return {file.relative_to(folder).as_posix(): file_digest(file) for file in folder.rglob("*") if file.is_file()}
