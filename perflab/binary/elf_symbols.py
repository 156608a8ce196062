"""An ELF file's symbols, all at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from perflab.binary import elf_tables as tables
from perflab.binary.blob import Damaged, Ints
from perflab.binary.elf_tables import Elf
from perflab.binary.image import ADDRESS_MASK, LARGEST_SIZE, Symbols

_FUNCTION, _SECTION, _FILE, _THREAD_LOCAL = 2, 3, 4, 6
_RESERVED, _COMMON = 0xFF00, 0xFFF2
# On Arm and MIPS, the lowest bit of a function's address picks the instruction set.
_ODD_ADDRESSES = (40, 8)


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
        start[kind == _THREAD_LOCAL] += template[:1].sum()
        start -= _addresses(source.sections["address"])[section]
    if source is not target:
        numbers = {name: number for number, name in enumerate(target.section_names)}
        section = np.array([numbers.get(name, 0) for name in source.section_names], np.int64)[section]
    section[common], start[common] = len(target.sections), np.cumsum(size[common]) - size[common]
    text = source.content(int(source.sections[index]["link"]), "its table of symbol names")
    names = table["name"].astype(np.int64)
    symbols = Symbols(section, start, size, table["info"] >> 4 != 0, text, names, text.string_ends(names))
    return symbols, int(size[common].sum())


def count_exports(elf: Elf) -> int:
    if (index := elf.find(tables.DYNSYM)) is None:
        return 0
    table = _table(elf, index)
    return int(np.count_nonzero((table["section"] != 0) & (table["info"] >> 4 != 0)))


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
