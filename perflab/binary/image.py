"""One library, program or object file, in terms that ELF, Mach-O and PE share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from perflab.binary.blob import Blob, Damaged, Flags, Ints

Role = Literal["code", "debug", "symbols", "exports", "weights", "other"]
HEADERS = "[headers]"
# With the top bits of addresses dropped and sizes held under this, no sum overflows.
ADDRESS_MASK = (1 << 62) - 1
LARGEST_SIZE = 1 << 48


class Span(NamedTuple):
    """A section or a segment: where it lies in the file, and where in memory."""

    name: str
    offset: int
    file_size: int
    address: int = 0
    vm_size: int = 0
    role: Role = "other"


def _none() -> Ints:
    return np.zeros(0, np.int64)


@dataclass(frozen=True)
class Symbols:
    """Each lies `start` bytes into its `section`, and is `shared` unless it is local. The names are cut from `text`."""

    section: Ints = field(default_factory=_none)
    start: Ints = field(default_factory=_none)
    size: Ints = field(default_factory=_none)
    shared: Flags = field(default_factory=lambda: np.zeros(0, bool))
    text: Blob | bytes = b""
    name_start: Ints = field(default_factory=_none)
    name_end: Ints = field(default_factory=_none)


@dataclass(frozen=True)
class Linkage:
    """What a loader reads. A library suits a file only if their `machine` is the same."""

    format: str
    machine: str
    needed: tuple[str, ...] = ()
    soname: str = ""
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()


@dataclass(frozen=True)
class Image:
    """`linkage` is None for an object file. A `stripped` image has at most its exported symbols."""

    format: str
    sections: list[Span]
    segments: list[Span]
    symbols: Symbols
    linkage: Linkage | None = None
    exports: int = 0
    stripped: bool = False
    # Where the table of exports is a part of some sections.
    export_bytes: int = 0


@dataclass(frozen=True)
class Units:
    """Compile units. A range is a unit, an address and a size; a share is a unit, a section and bytes in the file."""

    names: list[str]
    ranges: Sequence[tuple[int, int, int]] = ()
    shares: Sequence[tuple[int, str, int]] = ()
    with_variables: bool = True


def check_spans(spans: Iterable[Span], file_size: int, what: str) -> None:
    memory = 0
    for span in spans:
        if span.file_size and (end := span.offset + span.file_size) > file_size:
            raise Damaged(f"its {what} {span.name[:60]!r} would end at byte {end:,} of {file_size:,}")
        if (memory := memory + span.vm_size) > LARGEST_SIZE:
            raise Damaged(f"its {what} {span.name[:60]!r} claims {span.vm_size:,} bytes of memory")


def segment_name(name: str, read: object, write: object, run: object) -> str:
    return f"{name} [{'R' * bool(read)}{'W' * bool(write)}{'X' * bool(run)}]"


def mapped(span: Span, segments: list[Span]) -> Span:
    """A stretch of the file that is no section, with its place in memory if a segment loads it."""
    for each in segments:
        if 0 <= span.offset - each.offset <= min(each.file_size, each.vm_size) - span.file_size:
            return span._replace(address=each.address + span.offset - each.offset, vm_size=span.file_size)
    return span


def as_text(name: str | bytes) -> str:
    """Names in files, and of files, need not be UTF-8."""
    return (name if isinstance(name, bytes) else name.encode(errors="replace")).decode(errors="replace")
