"""Compile units from DWARF, which pyelftools reads in an isolated process."""

import io
import itertools
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from perflab.binary.blob import Blob
from perflab.binary.image import ADDRESS_MASK, LARGEST_SIZE, Units, as_text

# Code is found from a table. Variables take a walk through the entries, which is slow.
LARGEST_WALK = 5_000_000
_COMPRESSED = 0x800
_FIRST_RELOCATIONS = 12


def read_units(path: Path, start: int, size: int, own_bytes: bool) -> Units | None:
    """With `own_bytes`, the debug info is in the file being measured, so each unit has a share of it."""
    from elftools.elf.elffile import ELFFile

    blob = Blob.open(path).part(start, size, "a member")
    with path.open("rb") if size == path.stat().st_size else io.BytesIO(blob.head(size)) as stream:
        elf = ELFFile(stream)
        if not elf.has_dwarf_info(strict=True):
            return None
        is_object = elf.header["e_type"] == "ET_REL"
        dwarf: Any = elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
        if is_object:
            _relocate_names(elf, dwarf)
        plain = {each.name for each in elf.iter_sections() if own_bytes and not each["sh_flags"] & _COMPRESSED}
    walk = dwarf.debug_info_sec.size <= LARGEST_WALK
    names: list[str] = []
    ranges, shares = [], []
    for unit in dwarf.iter_CUs():
        top = unit.get_top_DIE()
        if top.tag not in ("DW_TAG_compile_unit", "DW_TAG_skeleton_unit"):
            continue
        number = len(names)
        names.append(_name(top))
        if is_object:
            continue
        places = [*_code(dwarf, top), *((address, 1) for address in (_variables(dwarf, top) if walk else ()))]
        # What the linker dropped is left at address 0 or 1, or at the very top.
        ranges += [(number, at & ADDRESS_MASK, length) for at, length in places if at > 1 and 0 < length < LARGEST_SIZE]
        shares.append((number, ".debug_info", unit.size))
        if lines := top.attributes.get("DW_AT_stmt_list"):
            shares.append((number, ".debug_line", _length_at(dwarf, lines.value)))
    return Units(names, ranges, [share for share in shares if share[1] in plain], walk or is_object)


def _relocate_names(elf: Any, dwarf: Any) -> None:
    """Just what leads to the unit's name. pyelftools' own relocation is slow, and stops at thread-local variables."""
    for section in (dwarf.debug_info_sec, dwarf.debug_str_offsets_sec):
        if section and (table := elf.get_section_by_name(f".rela{section.name}")):
            symbols = elf.get_section(table["sh_link"])
            for each in itertools.islice(table.iter_relocations(), _FIRST_RELOCATIONS):
                value = symbols.get_symbol(each["r_info_sym"])["st_value"] + each["r_addend"]
                section.stream.seek(min(each["r_offset"], section.size))
                section.stream.write((value & 0xFFFFFFFF).to_bytes(4, "little" if elf.little_endian else "big"))


def _name(top: Any) -> str:
    """The path from the folder of the build, where the file is under it, so that two builds can be compared."""
    keys = ("DW_AT_name", "DW_AT_dwo_name", "DW_AT_GNU_dwo_name", "DW_AT_comp_dir")
    *names, folder = (top.attributes[key].value if key in top.attributes else b"" for key in keys)
    name = next((as_text(each) for each in names if each and isinstance(each, bytes)), f"[unit at {top.offset}]")
    inside = as_text(folder).rstrip("/") + "/" if folder and isinstance(folder, bytes) else ""
    return posixpath.normpath(name.removeprefix(inside))


def _code(dwarf: Any, top: Any) -> Iterator[tuple[int, int]]:
    attributes = top.attributes
    base = attributes["DW_AT_low_pc"].value if "DW_AT_low_pc" in attributes else 0
    if "DW_AT_ranges" in attributes:
        for entry in dwarf.range_lists().get_range_list_at_offset(attributes["DW_AT_ranges"].value, cu=top.cu):
            if hasattr(entry, "base_address"):
                base = entry.base_address
            else:
                yield entry.begin_offset + base * (not entry.is_absolute), entry.end_offset - entry.begin_offset
    elif high := attributes.get("DW_AT_high_pc"):
        yield base, high.value - base * high.form.startswith("DW_FORM_addr")


def _variables(dwarf: Any, top: Any) -> Iterator[int]:
    from elftools.dwarf.dwarf_expr import DWARFExprParser

    parser = DWARFExprParser(top.cu.structs)
    for entry in top.cu.iter_DIEs():
        place = entry.attributes.get("DW_AT_location") if entry.tag == "DW_TAG_variable" else None
        # DW_OP_addr and DW_OP_addrx. With DW_OP_stack_value after it, the address is the value and not the place.
        if place and isinstance(place.value, list) and place.value[:1] in ([0x03], [0xA1]):
            first, *others = parser.parse_expr(place.value)
            if not others:
                yield first.args[0] if first.op_name == "DW_OP_addr" else dwarf.get_addr(top.cu, first.args[0])


def _length_at(dwarf: Any, offset: int) -> int:
    """Of the line table that starts there, with its length field."""
    if dwarf.debug_line_sec is None:
        return 0
    dwarf.debug_line_sec.stream.seek(offset)
    length = int.from_bytes(dwarf.debug_line_sec.stream.read(4), "little" if dwarf.config.little_endian else "big")
    return length + 4
