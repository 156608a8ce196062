"""A Windows program or DLL as an image. It has sections, imports and exports; its symbols are in a PDB, not in it."""

from typing import Any

import numpy as np

from perflab.binary.blob import Blob
from perflab.binary.image import HEADERS, Image, Linkage, Role, Span, Symbols, as_text, segment_name

_READ, _WRITE, _RUN = 0x40000000, 0x80000000, 0x20000000
_SYMBOL_BYTES = 18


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
