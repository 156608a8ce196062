"""The tables of an ELF file as NumPy arrays, for either word size and byte order.

An archive can hold a million sections and a library as many symbols, which is too many to parse one by one.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perflab.binary.blob import Blob, Damaged

MAGIC = b"\x7fELF"
SYMTAB, NOTE, NOBITS, DYNSYM, SYMTAB_SHNDX = 2, 7, 8, 11, 18
LOAD, DYNAMIC, TLS = 1, 2, 7
ESCAPE = 0xFFFF
_RELOCATABLE = 1
# A field is a word of the file's own size, or has its bytes after a colon.
_HEADER = (
    "type:2 machine:2 version:4 entry phoff shoff flags:4 ehsize:2 phentsize:2 phnum:2 shentsize:2 shnum:2 names:2"
)
_SECTION = "name:4 type:4 flags address offset size link:4 info:4 align entsize"
_LAYOUTS = {
    "header": (_HEADER, _HEADER),
    "section": (_SECTION, _SECTION),
    "segment": (
        "type:4 offset address physical file_size vm_size flags:4 align",
        "type:4 flags:4 offset address physical file_size vm_size align",
    ),
    "symbol": ("name:4 value size info:1 other:1 section:2", "name:4 info:1 other:1 section:2 value size"),
    "dynamic": ("tag value", "tag value"),
    "index": ("section:4", "section:4"),
}


@functools.cache
def _dtype(layout: str, word: int, order: str) -> np.dtype[Any]:
    fields = (each.partition(":") for each in _LAYOUTS[layout][word == 8].split())
    return np.dtype([(name, f"{order}u{size or word}") for name, _, size in fields])


@dataclass(frozen=True)
class Elf:
    blob: Blob
    word: int
    order: str

    @staticmethod
    def open(blob: Blob) -> "Elf":
        width, order = blob.read(0, 16, "its ELF header")[4:6]
        if width not in (1, 2) or order not in (1, 2):
            raise Damaged("its ELF header names no known word size and byte order")
        return Elf(blob, 4 * width, "<>"[order - 1])

    def dtype(self, layout: str) -> np.dtype[Any]:
        return _dtype(layout, self.word, self.order)

    def entries(self, layout: str, offset: int, size: int, what: str) -> NDArray[Any]:
        return self.blob.table(offset, int(size) // self.dtype(layout).itemsize, self.dtype(layout), what)

    def content(self, index: int, what: str) -> Blob:
        if not 0 < index < len(self.sections):
            raise Damaged(f"{what} is said to be section {index:,} of {len(self.sections):,}")
        return self.blob.part(self.sections[index]["offset"], self.sections[index]["size"], what)

    def find(self, kind: int) -> int | None:
        """The first section of a type."""
        found = np.flatnonzero(self.sections["type"] == kind)
        return int(found[0]) if len(found) else None

    @property
    def relocatable(self) -> bool:
        return self.header["type"] == _RELOCATABLE

    @functools.cached_property
    def header(self) -> dict[str, int]:
        dtype = self.dtype("header")
        values = np.frombuffer(self.blob.read(16, dtype.itemsize, "its ELF header"), dtype)[0].tolist()
        return dict(zip(dtype.names or (), values, strict=True))

    @functools.cached_property
    def sections(self) -> NDArray[Any]:
        count = self.header["shnum"] if self.header["shoff"] else 0
        if self.header["shoff"] and not count:
            # A count that the header has no room for is in the first entry.
            count = self._headers("section", "sh", 1)[0]["size"]
        return self._headers("section", "sh", count)

    @functools.cached_property
    def segments(self) -> NDArray[Any]:
        count = self.header["phnum"]
        if count == ESCAPE and len(self.sections):
            count = self.sections[0]["info"]
        return self._headers("segment", "ph", count)

    @functools.cached_property
    def section_names(self) -> list[str]:
        if not len(self.sections) or not (index := self.header["names"]):
            return [""] * len(self.sections)
        names = self.content(int(self.sections[0]["link"]) if index == ESCAPE else index, "its table of section names")
        return [names.text(offset, 200) for offset in self.sections["name"].tolist()]

    def _headers(self, layout: str, prefix: str, count: int) -> NDArray[Any]:
        dtype, claimed = self.dtype(layout), self.header[f"{prefix}entsize"]
        if count and claimed != dtype.itemsize:
            raise Damaged(f"its {layout} headers claim {claimed} bytes each, not {dtype.itemsize}")
        return self.blob.table(self.header[f"{prefix}off"], count, dtype, f"its {layout} table")
