"""Catching what native code writes to descriptors 1 and 2, past sys.stdout and sys.stderr."""

import contextlib
import ctypes
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

from perflab.core.forks import undone_in_children

_COLOUR = re.compile(r"\x1b\[[\d;]*m")


@dataclass
class Captured:
    """`text` is filled when the block ends, however it ends."""

    text: str = ""


@contextlib.contextmanager
def captured_output() -> Iterator[Captured]:
    captured = Captured()
    with tempfile.TemporaryFile() as file:
        _flush()
        originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}

        def restore() -> None:
            while originals:
                descriptor, original = originals.popitem()
                os.dup2(original, descriptor)
                os.close(original)

        try:
            for descriptor in originals:
                os.dup2(file.fileno(), descriptor)
            with undone_in_children(restore):
                yield captured
        finally:
            # A forked child has restored them already, and shares its place in the file with the parent.
            if originals:
                _flush()
                restore()
                file.seek(0)
                captured.text = as_text(file.read())


def as_text(log: bytes) -> str:
    # On Windows some logs are UTF-16.
    return _COLOUR.sub("", log.replace(b"\0", b"").decode(errors="replace"))


def _flush() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream and not stream.closed:
            stream.flush()
    if os.name != "nt":
        ctypes.CDLL(None).fflush(None)
