"""A stretch of a file, mapped and not read, with every access checked against its length."""

import mmap
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perflab.core.errors import PerflabError

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
_FIRST_PIECE_BYTES, _SCAN_BYTES = 1 << 14, 1 << 23


class Damaged(Exception):
    """The message is the cause alone. Whoever knows the file's name makes a `PerflabError` of it."""

    def of(self, name: str) -> PerflabError:
        return PerflabError(f"{name!r} is cut short or damaged: {self}. Copy or build it again.")


@dataclass(frozen=True)
class Blob:
    """`size` bytes of the file at `path`, from `start` on. `whole` is all of that file."""

    path: Path
    whole: mmap.mmap | bytes
    start: int
    size: int

    @staticmethod
    def open(path: Path) -> "Blob":
        try:
            if not stat.S_ISREG(os.stat(path).st_mode):
                raise PerflabError(f"{path.name!r} is not an ordinary file.")
            with path.open("rb") as file:
                size = os.fstat(file.fileno()).st_size
                return Blob(path, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else b"", 0, size)
        except (OSError, ValueError) as error:
            raise PerflabError(f"Can't read {path.name!r}: {getattr(error, 'strerror', None) or error}.") from None

    def head(self, count: int) -> bytes:
        return self.read(0, min(count, self.size), "its start")

    def part(self, offset: int, size: int, what: str) -> "Blob":
        offset, size = int(offset), int(size)
        if offset < 0 or size < 0 or offset + size > self.size:
            raise Damaged(f"{what} would end at byte {offset + size:,} of {self.size:,}")
        return Blob(self.path, self.whole, self.start + offset, size)

    def read(self, offset: int, size: int, what: str) -> bytes:
        part = self.part(offset, size, what)
        return self.whole[part.start : part.start + part.size]

    def pieces(self) -> Iterator[bytes]:
        """A short first piece, and then the rest. They are read and not mapped, so none stays in memory."""
        with self.path.open("rb") as file:
            file.seek(self.start)
            left, step = self.size, _FIRST_PIECE_BYTES
            while piece := file.read(min(left, step)):
                yield piece
                left, step = left - len(piece), _SCAN_BYTES

    def table(self, offset: int, count: int, dtype: np.dtype[Any], what: str) -> NDArray[Any]:
        offset, count = int(offset), int(count)
        if not count:
            return np.zeros(0, dtype)
        if (room := max(0, self.size - offset) // dtype.itemsize) < count:
            raise Damaged(f"{what} claims {count:,} entries, and the file has room for {room:,}")
        return np.frombuffer(self.whole, dtype, count, self.start + offset)

    def text(self, offset: int, longest: int = 4096) -> str:
        """The string that starts here and ends with a zero byte."""
        if not 0 <= offset < self.size:
            raise Damaged("a name lies outside its string table")
        start, limit = self.start + offset, self.start + min(self.size, offset + longest)
        end = self.whole.find(b"\0", start, limit)
        return self.whole[start : end if end >= 0 else limit].decode(errors="replace")

    def string_ends(self, starts: Ints) -> Ints:
        """Where each of many such strings ends."""
        if len(starts) and starts.max() >= self.size:
            raise Damaged("a symbol's name lies outside its string table")
        data = self.table(0, self.size, np.dtype("u1"), "a string table")
        zeros = [np.flatnonzero(data[at : at + _SCAN_BYTES] == 0) + at for at in range(0, self.size, _SCAN_BYTES)]
        ends: Ints = np.concatenate([*zeros, [self.size]])
        return ends[np.searchsorted(ends, starts)]
