"""A Mach-O file as an image. Its symbols have no sizes, so each is taken to run up to the next."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from perflab.binary.blob import Blob, Damaged
from perflab.binary.image import (
    ADDRESS_MASK,
    HEADERS,
    Image,
    Linkage,
    Role,
    Span,
    Symbols,
    as_text,
    check_spans,
    mapped,
    segment_name,
)

MAGICS = (b"\xfe\xed\xfa\xce", b"\xfe\xed\xfa\xcf", b"\xce\xfa\xed\xfe", b"\xcf\xfa\xed\xfe")
_OBJECT = 1
_SYMTAB, _SEGMENTS = 0x2, {0x1: (56, 68), 0x19: (72, 80)}
_ZERO_FILLED, _INSTRUCTIONS = (0x1, 0xC, 0x12), 0x80000400
_KIND, _IN_SECTION, _EXTERNAL, _PRIVATE = 0xEE, 0x0E, 0x01, 0x10


def check_macho(blob: Blob) -> tuple[int, int]:
    """Gives the bytes of the headers, and those of an entry in the symbol table."""
    header = blob.read(0, 28, "its Mach-O header")
    word, wide = np.dtype(">u4" if header[0] == 0xFE else "<u4"), 4 * (0xCF in (header[0], header[3]))
    count, size = np.frombuffer(header, word)[4:6].tolist()
    commands, at = blob.part(28 + wide, size, "its load commands"), 0
    for _ in range(count):
        if at + 8 > size:
            raise Damaged(f"it claims {count:,} load commands, more than its {size:,} bytes of them hold")
        kind, length = commands.table(at, 2, word, "a load command").tolist()
        if length < 8:
            raise Damaged("a load command has no length")
        command = commands.part(at, length, "a load command")
        if kind == _SYMTAB:
            symbols, entries, names, names_size = command.table(8, 4, word, "a load command").tolist()
            blob.table(symbols, entries, np.dtype(f"V{12 + wide}"), "its symbol table")
            blob.part(names, names_size, "its table of symbol names")
        elif kind in _SEGMENTS:
            fixed, each = _SEGMENTS[kind]
            (sections,) = command.table(fixed - 8, 1, word, "a load command")
            command.table(fixed, sections, np.dtype(f"V{each}"), "a segment's section table")
        at += length
    return 28 + wide + size, 12 + wide


def macho_image(binary: Any, blob: Blob) -> Image:
    """`binary` is lief's."""
    is_object = binary.header.file_type.value == _OBJECT
    # The guard against null pointers is addresses with no memory behind them.
    segments = [_segment(each) for each in binary.segments if each.name != "__PAGEZERO" and not is_object]
    sections = [_section(each) for each in binary.sections]
    check_spans(sections, blob.size, "section")
    entries = [each for each in binary.symbols if each.raw_type & _KIND == _IN_SECTION]
    starts = [binary.imagebase + at for at in binary.function_starts.functions] if binary.function_starts else []
    symbols = _symbols(entries, sections, starts)
    sections += [mapped(span, segments) for span in _tables(binary, *check_macho(blob))]
    if is_object:
        return Image("Mach-O", sections, [], symbols)
    libraries = [(each.command == type(each.command).ID_DYLIB, as_text(each.name)) for each in binary.libraries]
    linkage = Linkage(
        "Mach-O",
        str(binary.header.cpu_type),
        tuple(name for own, name in libraries if not own),
        next((name for own, name in libraries if own), ""),
        tuple(as_text(each.path) for each in binary.rpaths),
    )
    exports = sum(each.raw_type & (_EXTERNAL | _PRIVATE) == _EXTERNAL for each in entries)
    stripped = exports == len(entries) and not set(starts) <= {each.value for each in entries}
    return Image("Mach-O", sections, segments, symbols, linkage, exports, stripped)


def _segment(segment: Any) -> Span:
    name = segment_name(as_text(segment.name), *(segment.init_protection & bit for bit in (1, 2, 4)))
    address = segment.virtual_address & ADDRESS_MASK
    return Span(name, segment.file_offset, segment.file_size, address, segment.virtual_size)


def _section(section: Any) -> Span:
    segment, flags = as_text(section.segment_name), int(section.flags) | section.type.value
    role: Role = "debug" if segment == "__DWARF" else "code" if flags & _INSTRUCTIONS else "other"
    stored = 0 if flags & 0xFF in _ZERO_FILLED or not section.offset else section.size
    place = section.virtual_address & ADDRESS_MASK, 0 if role == "debug" else section.size
    return Span(f"{segment},{as_text(section.name)}", section.offset, stored, *place, role)


def _tables(binary: Any, header_size: int, entry_size: int) -> Iterator[Span]:
    """The parts of `__LINKEDIT`, which has no sections."""
    yield Span(HEADERS, 0, header_size)
    if table := binary.symbol_command:
        yield Span("[symbol table]", table.symbol_offset, table.numberof_symbols * entry_size, role="symbols")
        yield Span("[symbol names]", table.strings_offset, table.strings_size, role="symbols")
    if info := binary.dyld_info:
        yield Span("[exports]", info.export_info[0], info.export_info[1], role="exports")
        for offset, size in (info.rebase, info.bind, info.weak_bind, info.lazy_bind):
            yield Span("[fix-ups]", offset, size)
    commands: list[tuple[str, Any, Role]] = [
        ("[exports]", binary.dyld_exports_trie, "exports"),
        ("[fix-ups]", binary.dyld_chained_fixups, "other"),
        ("[function starts]", binary.function_starts, "other"),
        ("[code signature]", binary.code_signature, "other"),
    ]
    yield from (Span(name, each.data_offset, each.data_size, role=role) for name, each, role in commands if each)


def _symbols(entries: list[Any], sections: list[Span], function_starts: list[int]) -> Symbols:
    """The table of function starts outlives stripping, so a symbol doesn't swallow nameless functions after it."""
    entries = [each for each in entries if 0 < each.numberof_sections <= len(sections)]
    # The assembler's own labels would hide the functions that they stand on.
    entries = [each for each in entries if not as_text(each.name).startswith("ltmp")]
    names = [as_text(each.name).removeprefix("_").encode() for each in entries]
    section = np.array([each.numberof_sections - 1 for each in entries], np.int64)
    address = np.array([each.value & ADDRESS_MASK for each in entries], np.int64)
    bounds = np.union1d(address, np.array([*(at & ADDRESS_MASK for at in function_starts), ADDRESS_MASK + 1], np.int64))
    size = bounds[np.searchsorted(bounds, address, side="right")] - address
    start = address - np.array([each.address for each in sections], np.int64)[section]
    shared = np.array([each.raw_type & _EXTERNAL for each in entries], bool)
    lengths = np.array([len(name) for name in names], np.int64)
    return Symbols(section, start, size, shared, b"".join(names), np.cumsum(lengths) - lengths, np.cumsum(lengths))
