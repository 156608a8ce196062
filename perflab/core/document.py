"""A file that another program wrote, unpacked and decoded, for readers that know it by its content."""

import functools
import gzip
import io
import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from perflab.core import limits
from perflab.core.errors import PerflabError

_HEAD_BYTES, _PIECE_BYTES = 1 << 16, 1 << 20


@dataclass(frozen=True)
class Document:
    """`data` is the content, without any gzip around it. `cut_short` says that the gzip stream had no end."""

    name: str
    data: bytes
    cut_short: bool = False

    @staticmethod
    def read(path: Path) -> "Document":
        limits.LOADED_FILE.check_file(path)
        try:
            with path.open("rb", buffering=0) as file:
                packed = file.read(2) == b"\x1f\x8b"
                file.seek(0)
                data, cut_short = _gunzip(file, repr(path.name)) if packed else (file.read(), False)
        except (zlib.error, gzip.BadGzipFile):
            raise PerflabError(f"{path.name!r} is a damaged gzip file.") from None
        except OSError as error:
            raise PerflabError(f"Can't read {str(path)!r}: {error.strerror}.") from None
        return Document(path.name, data, cut_short)

    @functools.cached_property
    def head(self) -> str:
        """The start of the text, less leading white space: enough to tell a format by."""
        return self._decode(self.data[:_HEAD_BYTES]).lstrip()

    @property
    def text(self) -> str:
        """From UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
        return self._decode(self.data)

    @staticmethod
    def _decode(data: bytes) -> str:
        return data.decode(json.detect_encoding(data), errors="replace")


def _gunzip(file: BinaryIO, thing: str) -> tuple[bytes, bool]:
    """Piece by piece, to stop a bomb early and to keep what came before a cut."""
    unpacked = io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=file) as stream:
            while unpacked.write(stream.read1(_PIECE_BYTES)):
                limits.LOADED_FILE.check(unpacked.tell(), thing)
                limits.check_expansion(file.tell(), unpacked.tell(), thing)
    except EOFError:
        return unpacked.getvalue(), True
    return unpacked.getvalue(), False
