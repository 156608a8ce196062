"""Mach-O and PE files, which lief reads in an isolated process."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from perflab.binary.blob import Blob, Damaged
from perflab.binary.image import HEADERS, Image, Linkage, Role, Span, Symbols, as_text, check_spans, segment_name
from perflab.binary.isolation import Failed, IsolatedProcess
from perflab.binary.macho import check_macho, macho_image

_READ, _WRITE, _RUN = 0x40000000, 0x80000000, 0x20000000
_SYMBOL_BYTES = 18


def read_foreign(kind: str, blob: Blob, isolated: IsolatedProcess) -> Image:
    # lief reads what it can of a damaged file and says nothing, so the counts are checked first.
    (check_pe if kind == "PE" else check_macho)(blob)
    try:
        image = isolated.call(_parse, kind, blob.path.absolute(), blob.start, blob.size, size=blob.size)
    except Failed as cause:
        raise Damaged(f"lief can't read it ({cause})") from None
    if isinstance(image, Damaged):
        raise image
    check_spans(image.sections, blob.size, "section")
    check_spans(image.segments, blob.size, "segment")
    return image


def _parse(kind: str, path: Path, start: int, size: int) -> Image | Damaged:
    import lief

    blob = Blob.open(path).part(start, size, "a member")
    data = io.BytesIO(blob.head(size))
    try:
        if kind == "PE" and (program := lief.PE.parse(data)):
            return pe_image(program)
        if kind != "PE" and (slices := lief.MachO.parse(data, lief.MachO.ParserConfig.quick)):
            return macho_image(slices.at(0), blob)
    except Damaged as cause:
        return cause
    return Damaged(f"its {kind} headers don't parse")


def is_pe(blob: Blob) -> bool:
    """Text can start with `MZ` too, but has no zero bytes."""
    head = blob.head(64)
    return head.startswith(b"MZ") and b"\0" in head


def check_pe(blob: Blob) -> None:
    at = int.from_bytes(blob.read(0x3C, 4, "its DOS header"), "little")
    header = np.frombuffer(blob.read(at, 24, "its PE header"), "<u2")
    blob.table(at + 24 + int(header[10]), header[3], np.dtype("V40"), "its section table")


def pe_image(binary: Any) -> Image:
    """`binary` is lief's. Each section is loaded by itself, and so is a segment too."""
    headers = binary.optional_header.sizeof_headers
    sections = [Span(HEADERS, 0, headers, 0, headers)]
    segments = [sections[0]]
    for each in binary.sections:
        name, flags = as_text(each.coff_string.string if each.coff_string else each.name), each.characteristics
        role: Role = "code" if flags & _RUN else "debug" if name.startswith(".debug") else "other"
        stored = each.sizeof_raw_data if each.pointerto_raw_data else 0
        span = Span(name, each.pointerto_raw_data, stored, each.virtual_address, each.virtual_size or stored, role)
        sections.append(span)
        segments.append(span._replace(name=segment_name(name, flags & _READ, flags & _WRITE, flags & _RUN)))
    if table := binary.header.pointerto_symbol_table:
        sections.append(Span("[symbol table]", table, binary.header.numberof_symbols * _SYMBOL_BYTES, role="symbols"))
    needed = tuple(as_text(each.name) for each in (*binary.imports, *binary.delay_imports))
    exports = len(binary.get_export().entries) if binary.has_exports else 0
    linkage, table_bytes = Linkage("PE", str(binary.header.machine), needed), binary.export_dir.size if exports else 0
    return Image("PE", sections, segments, Symbols(), linkage, exports, export_bytes=table_bytes)
