"""Files that hold other binaries: static archives (GNU, BSD, thin and Microsoft's) and fat Mach-O files."""

import os
import re
import struct
from collections.abc import Iterator

from perflab.binary.blob import Blob, Damaged
from perflab.core import limits

ARCHIVE, THIN = b"!<arch>\n", b"!<thin>\n"
_FAT = {b"\xca\xfe\xba\xbe": ">IIIII", b"\xca\xfe\xba\xbf": ">IIQQII"}
# A Java class starts the same way, and has its version, 45 or more, in place of the count.
_MOST_SLICES = 44
_HEADER_BYTES = 60
_INDEXES = re.compile(rb"/|/SYM64/|/<\w+>/|__\.SYMDEF.*")
_PROCESSORS = {7: "i386", 0x1000007: "x86_64", 12: "arm", 0x100000C: "arm64", 18: "ppc", 0x1000012: "ppc64"}
_SUBTYPES = {(0x100000C, 2): "arm64e", (0x1000007, 8): "x86_64h"}
INDEX = "[archive index]"


def archive_members(blob: Blob) -> Iterator[tuple[str, Blob | None]]:
    """Each one's name and content. In a thin archive there is none, and the name is the path of a file.

    The index of symbols is the member `INDEX`. Headers and the table of long names are no members.
    """
    thin, at, long_names = blob.head(8) == THIN, 8, b""
    for _ in range(limits.PACKAGE_FILES.most + 1):
        if at >= blob.size:
            return
        header = blob.read(at, _HEADER_BYTES, "a member's header")
        name, digits = header[:16].rstrip(), header[48:58].strip()
        if header[58:] != b"`\n" or not digits.isdigit():
            raise Damaged(f"there is no member's header at byte {at:,}")
        at, size = at + _HEADER_BYTES, int(digits)
        if thin and name != b"//" and not _INDEXES.fullmatch(name):
            yield _name(name, long_names), None
            continue
        content = blob.part(at, size, f"the member at byte {at - _HEADER_BYTES:,}")
        at += size + size % 2
        if name == b"//":
            long_names = content.head(size)
            continue
        if name.startswith(b"#1/") and name[3:].isdigit():
            length = int(name[3:])
            name = content.read(0, length, "a member's name").rstrip(b"\0")[:4096]
            content = content.part(length, size - length, "a member")
        yield INDEX if _INDEXES.fullmatch(name) else _name(name, long_names), content
    raise limits.PACKAGE_FILES.refusal(repr(blob.path.name))


def is_fat(head: bytes) -> bool:
    return head[:4] in _FAT and 0 < int.from_bytes(head[4:8]) <= _MOST_SLICES


def fat_slices(blob: Blob) -> list[tuple[str, Blob]]:
    layout, count = struct.Struct(_FAT[blob.head(4)]), int.from_bytes(blob.read(4, 4, "its header"))
    table = blob.read(8, count * layout.size, f"its table of {count} architectures")
    slices, end = [], 8 + len(table)
    for processor, subtype, offset, size, *_ in sorted(layout.iter_unpack(table), key=lambda row: row[2]):
        name = _SUBTYPES.get((processor, subtype & 0xFF)) or _PROCESSORS.get(processor, f"processor {processor}")
        if offset < end:
            raise Damaged(f"its {name} part overlaps what comes before it")
        slices.append((name, blob.part(offset, size, f"its {name} part")))
        end = offset + size
    return slices


def _name(field: bytes, long_names: bytes) -> str:
    if numbered := re.fullmatch(rb"/(\d+)(:\d+)? */?", field):
        start = int(numbered[1])
        if start >= len(long_names):
            raise Damaged("a member's name lies outside the table of long names")
        field = re.split(rb"[\n\0]", long_names[start : start + 4096])[0]
    return os.fsdecode(field.removesuffix(b"/")) or "[no name]"
