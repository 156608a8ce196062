"""An ELF file's sections, segments and symbols, and the libraries that it needs."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perflab.binary import elf_tables as tables
from perflab.binary.blob import Blob, Damaged, Ints
from perflab.binary.elf_tables import Elf
from perflab.binary.image import (
    ADDRESS_MASK,
    HEADERS,
    LARGEST_SIZE,
    Image,
    Linkage,
    Role,
    Span,
    Symbols,
    check_spans,
    mapped,
    segment_name,
)
from perflab.core import limits
from perflab.core.errors import PerflabError

# GCC ends the name of each of these in a random number.
LTO = ".gnu.lto_*"
_ALLOCATED, _EXECUTABLE, _THREAD_LOCAL = 0x2, 0x4, 0x400
_NEEDED, _STRINGS, _STRINGS_SIZE, _SONAME, _RPATH, _RUNPATH = 1, 5, 10, 14, 15, 29
_MOST_NEEDED = 10_000
_DEBUG = re.compile(r"(\.rela?)?\.(z?debug|stab|gdb_index|gnu_debugdata|gnu\.debuglto_)")
_ROLES: dict[str, Role] = {".symtab": "symbols", ".strtab": "symbols", ".symtab_shndx": "symbols"}
# An object file may have a section for each function.
_ONE_OF_MANY = re.compile(
    r"((?:\.rela?)?\.(?:text|rodata|data\.rel\.ro|data|bss|tdata|tbss|gcc_except_table|ARM\.ex(?:idx|tab))(?![^.]))(.*)"
)
_FUNCTION, _SECTION, _FILE, _THREAD_LOCAL_SYMBOL = 2, 3, 4, 6
_RESERVED, _COMMON = 0xFF00, 0xFFF2
_HASH, _GNU_HASH, _OWN_VERSIONS, _VERSIONS = 5, 0x6FFFFFF6, 0x6FFFFFFD, 0x6FFFFFFF
# Python can't import a module without it. Among many exports, one more makes no difference.
_PYTHONS_ENTRY, _MOST_SEARCHED = "PyInit_", 1000
# On Arm and MIPS, the lowest bit of a function's address picks the instruction set.
_ODD_ADDRESSES = (40, 8)


def read_elf(blob: Blob, debug: Blob | None = None) -> Image:
    """`debug` is a separate file that has the symbols."""
    elf = Elf.open(blob)
    segments = _segments(elf)
    sections = _sections(elf)
    check_spans(sections, blob.size, "section")
    # A separate debug file may keep the segments of the file that it was split from.
    if len(sections):
        segments = [each._replace(file_size=max(0, min(each.file_size, blob.size - each.offset))) for each in segments]
    check_spans(segments, blob.size, "segment")
    source = elf if debug is None else _debug_file(elf, debug)
    symbols, common = read_symbols(source, elf)
    if common:
        sections.append(Span("COMMON", 0, 0, sum(each.vm_size for each in sections), common))
    sections += _headers(elf, segments)
    linkage = None if elf.relocatable else read_linkage(elf)
    stripped = source.find(tables.SYMTAB) is None
    exports, export_bytes = measure_exports(elf)
    return Image("ELF", sections, segments, symbols, linkage, exports, stripped, export_bytes)


def read_linkage(elf: Elf) -> Linkage:
    machine = f"{elf.header['machine']}{elf.order}{elf.word}"
    dynamic = elf.segments[elf.segments["type"] == tables.DYNAMIC]
    dataless = dict(zip(elf.section_names, elf.sections["type"].tolist(), strict=True)).get(".dynamic") == tables.NOBITS
    if not len(dynamic) or dataless:
        return Linkage("ELF", machine)
    entries = elf.entries("dynamic", dynamic[0]["offset"], dynamic[0]["file_size"], "its dynamic table")
    values: dict[int, list[int]] = {}
    for tag, value in entries[:_MOST_NEEDED].tolist():
        if not tag:
            break
        values.setdefault(tag, []).append(value)
    if _STRINGS not in values:
        return Linkage("ELF", machine)
    address = values[_STRINGS][0] & ADDRESS_MASK
    home = next((each for each in _segments(elf) if 0 <= address - each.address < each.file_size), None)
    if home is None:
        raise Damaged("its dynamic string table lies in no segment")
    offset = home.offset + address - home.address
    strings = elf.blob.part(offset, values.get(_STRINGS_SIZE, [0])[0], "its dynamic string table")
    needed, soname, rpath, runpath = (
        [strings.text(at, 1 << 16) for at in values.get(tag, [])] for tag in (_NEEDED, _SONAME, _RPATH, _RUNPATH)
    )
    folders = (tuple(filter(None, paths[-1].split(":"))) if paths else () for paths in (rpath, runpath))
    return Linkage("ELF", machine, tuple(needed), "".join(soname[:1]), *folders)


def _segments(elf: Elf) -> list[Span]:
    loads = elf.segments[elf.segments["type"] == tables.LOAD]
    limits.SEGMENTS.check(len(loads), repr(elf.blob.path.name))
    rows = loads[["offset", "file_size", "address", "vm_size", "flags"]].tolist()
    return [
        Span(segment_name(f"LOAD {n}", flags & 4, flags & 2, flags & 1), offset, size, address & ADDRESS_MASK, memory)
        for n, (offset, size, address, memory, flags) in enumerate(rows)
    ]


def _sections(elf: Elf) -> list[Span]:
    spans, placed = [], 0
    rows = elf.sections[["type", "flags", "address", "offset", "size"]].tolist()
    for index, (name, (kind, flags, address, offset, size)) in enumerate(zip(elf.section_names, rows, strict=True)):
        size = size if kind else 0
        memory = size if flags & _ALLOCATED else 0
        if elf.relocatable:
            address, placed = placed, placed + memory
            if (many := _ONE_OF_MANY.match(name)) and many[2]:
                name = f"{many[1]}.*"
            elif name.startswith(LTO[:-1]):
                name = LTO
        elif kind == tables.NOBITS and flags & _THREAD_LOCAL:
            # Each thread gets its own. In the image, the next section has these addresses.
            memory = 0
        role: Role = "code" if flags & _EXECUTABLE else "debug" if _DEBUG.match(name) else _ROLES.get(name, "other")
        stored = 0 if kind == tables.NOBITS else size
        spans.append(Span(name or f"[section {index}]", offset, stored, address & ADDRESS_MASK, memory, role))
    return spans


def _headers(elf: Elf, segments: list[Span]) -> list[Span]:
    places = [(0, 16 + elf.dtype("header").itemsize)]
    places += [(elf.header["phoff"], elf.segments.nbytes), (elf.header["shoff"], elf.sections.nbytes)]
    return [mapped(Span(HEADERS, offset, size), segments) for offset, size in places]


def _debug_file(elf: Elf, blob: Blob) -> Elf:
    name, own = blob.path.name, elf.blob.path.name
    if blob.head(4) != tables.MAGIC:
        raise PerflabError(f"The debug file {name!r} is not an ELF file. Make one with: objcopy --only-keep-debug")
    try:
        debug = Elf.open(blob)
        if debug.find(tables.SYMTAB) is None:
            raise PerflabError(f"The debug file {name!r} has no symbol table. Split it off before stripping.")
        read_symbols(debug, debug)
        theirs = _identity(debug)
    except Damaged as cause:
        raise cause.of(name) from None
    if any(theirs.get(key, value) != value for key, value in _identity(elf).items()):
        raise PerflabError(f"The debug file {name!r} is from another build than {own!r}. Give the one split from it.")
    return debug


def _identity(elf: Elf) -> dict[str, object]:
    """The build's id, and for files that have none, the place of the code."""
    marks: dict[str, object] = {"machine": (elf.header["machine"], elf.word, elf.order)}
    for index, (name, section) in enumerate(zip(elf.section_names, elf.sections, strict=True)):
        if name == ".note.gnu.build-id" and section["type"] == tables.NOTE:
            marks[name] = elf.content(index, "its build id").head(256)
        elif name in (".text", ".rodata", ".data"):
            marks[name] = (int(section["address"]), int(section["size"]))
    return marks


def read_symbols(source: Elf, target: Elf) -> tuple[Symbols, int]:
    """The sized symbols of `source`, placed in the sections of `target`, and the bytes of the common ones.

    Common symbols have no section yet. They are laid out in one that follows the last.
    """
    index = source.find(tables.SYMTAB) or source.find(tables.DYNSYM)
    if index is None:
        return Symbols(), 0
    table = _table(source, index)
    section, kind = _section_numbers(source, index, table), table["info"] & 0xF
    common = (table["section"] == _COMMON) & source.relocatable
    kept = (table["size"] > 0) & (kind != _SECTION) & (kind != _FILE) & ((section > 0) | common)
    table, section, kind, common = table[kept], section[kept], kind[kept], common[kept]
    if table["size"][common].sum(dtype=float) > LARGEST_SIZE:
        raise Damaged("its common symbols claim more memory than there can be")
    size = np.minimum(table["size"].astype(np.uint64), LARGEST_SIZE).astype(np.int64)
    start = _addresses(table["value"])
    if source.header["machine"] in _ODD_ADDRESSES:
        start[kind == _FUNCTION] &= ~1
    if not source.relocatable:
        template = _addresses(source.segments["address"][source.segments["type"] == tables.TLS])
        start[kind == _THREAD_LOCAL_SYMBOL] += template[:1].sum()
        start -= _addresses(source.sections["address"])[section]
    if source is not target:
        numbers = {name: number for number, name in enumerate(target.section_names)}
        section = np.array([numbers.get(name, 0) for name in source.section_names], np.int64)[section]
    section[common], start[common] = len(target.sections), np.cumsum(size[common]) - size[common]
    text = source.content(int(source.sections[index]["link"]), "its table of symbol names")
    names = table["name"].astype(np.int64)
    symbols = Symbols(section, start, size, table["info"] >> 4 != 0, text, names, text.string_ends(names))
    return symbols, int(size[common].sum())


def measure_exports(elf: Elf) -> tuple[int, int]:
    """The names that could be hidden, and their part of the dynamic tables. Imports share those tables, and stay."""
    if (index := elf.find(tables.DYNSYM)) is None:
        return 0, 0
    table, entry = _table(elf, index), elf.dtype("symbol").itemsize
    own = (table["section"] != 0) & (table["section"] < _RESERVED) & (table["info"] >> 4 != 0)
    if (found := elf.find(_VERSIONS)) is not None:
        # A program defines its copy of a library's variable, such as stdout, under a version that it only needs.
        versions = elf.content(found, "its table of versions")
        numbers = versions.table(0, versions.size // 2, np.dtype(f"{elf.order}u2"), "its table of versions") & 0x7FFF
        defined = int(elf.sections["info"][elf.sections["type"] == _OWN_VERSIONS].max(initial=1))
        own[: len(numbers)] &= numbers[: len(own)] <= defined
        entry += 2
    if not own.any():
        return 0, 0
    names, starts = elf.content(int(elf.sections[index]["link"]), "its table of names"), table["name"][own].astype(int)
    if len(starts) <= _MOST_SEARCHED:
        starts = np.array([at for at in starts.tolist() if names.text(at, len(_PYTHONS_ENTRY)) != _PYTHONS_ENTRY], int)
    if not len(starts):
        return 0, 0
    # A name may be stored as the end of a longer one.
    ordered = np.sort(starts)
    ends, first = np.unique(names.string_ends(ordered), return_index=True)
    sizes = {kind: int(elf.sections["size"][elf.sections["type"] == kind].sum()) for kind in (_HASH, _GNU_HASH)}
    hashed = sizes[_HASH] // len(table) * len(starts) + sizes[_GNU_HASH] * len(starts) // int(own.sum())
    return len(starts), entry * len(starts) + int((ends + 1 - ordered[first]).sum()) + hashed


def _table(elf: Elf, index: int) -> NDArray[Any]:
    return elf.entries("symbol", elf.sections[index]["offset"], elf.sections[index]["size"], "its symbol table")


def _addresses(values: NDArray[Any]) -> Ints:
    return (values.astype(np.uint64) & ADDRESS_MASK).astype(np.int64)


def _section_numbers(elf: Elf, index: int, table: NDArray[Any]) -> Ints:
    """Zero for a symbol that is in none."""
    numbers: Ints = np.where(table["section"] < _RESERVED, table["section"], 0).astype(np.int64)
    if (far := table["section"] == tables.ESCAPE).any():
        beside = elf.sections[(elf.sections["type"] == tables.SYMTAB_SHNDX) & (elf.sections["link"] == index)]
        if not len(beside):
            raise Damaged("its symbols refer to a table of section numbers that it lacks")
        wide = elf.blob.table(beside[0]["offset"], len(table), elf.dtype("index"), "its table of section numbers")
        numbers[far] = wide["section"][far]
    # Tools that remove sections can leave such numbers behind.
    numbers[numbers >= len(elf.sections)] = 0
    return numbers
