"""A file that another program wrote, unpacked and decoded, for readers that know it by its content."""

import functools
import json
import zlib
from dataclasses import dataclass
from pathlib import Path

from perflab.core.errors import PerflabError

_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class Document:
    """`data` is the content, without any gzip around it. `cut_short` says that the gzip stream had no end."""

    name: str
    data: bytes
    cut_short: bool = False

    @staticmethod
    def read(path: Path) -> "Document":
        try:
            data = path.read_bytes()
            return Document(path.name, *_gunzip(data)) if data.startswith(b"\x1f\x8b") else Document(path.name, data)
        except OSError as error:
            raise PerflabError(f"Can't read {str(path)!r}: {error.strerror}.") from None
        except zlib.error:
            raise PerflabError(f"{path.name!r} is a damaged gzip file.") from None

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


def _gunzip(data: bytes) -> tuple[bytes, bool]:
    """Unlike the gzip module, this keeps what came before a cut."""
    parts, whole = [], True
    while data.startswith(b"\x1f\x8b"):
        stream = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
        parts.append(stream.decompress(data))
        data, whole = stream.unused_data, stream.eof
    return b"".join(parts), not whole
