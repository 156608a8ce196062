"""From one native file, whatever its format, to pieces."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from perflab.binary import archives, elf_tables, macho
from perflab.binary.blob import Blob, Damaged
from perflab.binary.dwarf import LARGEST_WALK, read_units
from perflab.binary.elf import read_elf, read_linkage
from perflab.binary.foreign import is_pe, read_foreign
from perflab.binary.image import HEADERS, Image, Linkage, Units
from perflab.binary.isolation import Failed, IsolatedProcess
from perflab.binary.pieces import Pieces, image_pieces, joined, labelled, listed
from perflab.core import units
from perflab.core.errors import PerflabError

_DEEPEST = 3
_SCRIPT = re.compile(rb"\b(?:GROUP|INPUT)\s*\(\s*([^\s()]*)")
_LOOKALIKES = {
    b"version https://git-lfs": "is a Git LFS pointer, not the file itself. Fetch it with: git lfs pull",
    b"\x1f\x8b": "is gzip-compressed. Unpack it, and give the folder.",
    b"BC\xc0\xde": "is LLVM bitcode, which has no machine code yet. Measure what it is linked into.",
    b"--- !tapi": "is a text stub that only lists a library's names. Give the library itself.",
}


@dataclass
class Reading:
    """How to read, and what was learnt on the way beside the pieces."""

    isolated: IsolatedProcess
    with_units: bool = False
    debug: Path | None = None
    formats: set[str] = field(default_factory=set)
    exports: int = 0
    export_bytes: int = 0
    objects: int = 0
    stripped: set[Path] = field(default_factory=set)
    linkages: dict[Path, Linkage] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def native_format(blob: Blob) -> str | None:
    head = blob.head(8)
    if head.startswith(elf_tables.MAGIC):
        return "ELF"
    if head in (archives.ARCHIVE, archives.THIN):
        return "archive" if head == archives.ARCHIVE else "thin archive"
    return "Mach-O" if head[:4] in macho.MAGICS else "fat" if archives.is_fat(head) else "PE" if is_pe(blob) else None


def native_pieces(blob: Blob, reading: Reading, *, alone: bool = True) -> Pieces:
    """A thin archive's members are other files, which count with it only when it is measured `alone`."""
    if reading.debug and native_format(blob) != "ELF":
        raise PerflabError(f"A debug file goes with one ELF library or program, and {blob.path.name!r} is not one.")
    try:
        return _pieces(blob, reading, "", _DEEPEST, alone)
    except Damaged as cause:
        raise cause.of(blob.path.name) from None


def linkages_of(blob: Blob, isolated: IsolatedProcess) -> list[Linkage]:
    """One for each architecture in the file."""
    kind = native_format(blob)
    if kind == "ELF":
        return [read_linkage(elf_tables.Elf.open(blob))]
    if kind == "fat":
        slices = [content for _, content in archives.fat_slices(blob)]
        return [
            linkage for each in slices if native_format(each) == "Mach-O" for linkage in linkages_of(each, isolated)
        ]
    linkage = read_foreign(kind, blob, isolated).linkage if kind in ("Mach-O", "PE") else None
    return [linkage] if linkage else []


def not_native(blob: Blob) -> PerflabError:
    head = blob.head(4096)
    cause = next((text for start, text in _LOOKALIKES.items() if head.startswith(start)), None)
    if not cause and b"\0" not in head and (script := _SCRIPT.search(head)):
        named = script[1].decode(errors="replace")
        cause = f"is a linker script, not a library. Give a file that it names, such as {named!r}."
    if not cause and blob.size < 8:
        cause = f"is cut short: it has {units.counted(blob.size, 'byte')}." if blob.size else "is empty."
    cause = cause or "is not a library, a program, an archive, a wheel or a model: its first bytes are of none."
    return PerflabError(f"{blob.path.name!r} {cause}")


def _pieces(blob: Blob, reading: Reading, member: str, depth: int, alone: bool) -> Pieces:
    kind = native_format(blob)
    if kind is None:
        pieces = listed([blob.size])
    elif kind in ("ELF", "Mach-O", "PE"):
        pieces = _image(kind, blob, reading)
    elif not depth:
        raise Damaged(f"it has archives more than {_DEEPEST} deep")
    else:
        reading.formats.add(kind)
        return _fat(blob, reading, depth) if kind == "fat" else _archive(blob, reading, member, depth, alone)
    return labelled(pieces, "member", member) if member else pieces


def _fat(blob: Blob, reading: Reading, depth: int) -> Pieces:
    slices = archives.fat_slices(blob)
    parts = [labelled(_inner(name, content, reading, "", depth), "arch", name) for name, content in slices]
    # The padding between the parts goes with the header.
    own = blob.size - sum(content.size for _, content in slices)
    return joined([*parts, listed([own], arch=[HEADERS], section=[HEADERS])])


def _archive(blob: Blob, reading: Reading, outer: str, depth: int, alone: bool) -> Pieces:
    parts, own = [], blob.size
    for name, content in list(archives.archive_members(blob)):
        own -= content.size if content else 0
        if content and name == archives.INDEX:
            parts.append(listed([content.size], member=[outer or name], section=[name]))
        elif content or alone:
            label = f"{outer}/{name}" if outer else name
            parts.append(_inner(name, content or _thin_member(blob, name), reading, label, depth))
    return joined([*parts, listed([own], member=[outer or HEADERS], section=[HEADERS])])


def _inner(name: str, content: Blob, reading: Reading, member: str, depth: int) -> Pieces:
    try:
        return _pieces(content, reading, member, depth - 1, alone=False)
    except Damaged as cause:
        raise Damaged(f"in {name[:100]!r}, {cause}") from None


def _thin_member(archive: Blob, name: str) -> Blob:
    path = archive.path.parent / name
    try:
        return Blob.open(path)
    except PerflabError as error:
        raise PerflabError(f"{archive.path.name!r} is a thin archive, and needs {name[:200]!r}. {error}") from None


def _image(kind: str, blob: Blob, reading: Reading) -> Pieces:
    debug = Blob.open(reading.debug) if reading.debug else None
    image = read_elf(blob, debug) if kind == "ELF" else read_foreign(kind, blob, reading.isolated)
    found = _units(image, blob, debug, reading) if reading.with_units and kind == "ELF" else None
    if len(image.symbols.size):
        reading.isolated.start()
    pieces = image_pieces(image, blob.size, found)
    reading.formats.add(kind)
    reading.exports += image.exports
    reading.export_bytes += min(image.export_bytes, blob.size)
    reading.objects += image.linkage is None
    if image.linkage:
        reading.linkages.setdefault(blob.path, image.linkage)
        reading.stripped |= {blob.path} if image.stripped else set()
    elif found and len(found.names) == 1:
        return labelled(pieces, "unit", found.names[0])
    return pieces


def _units(image: Image, blob: Blob, debug: Blob | None, reading: Reading) -> Units | None:
    if not debug and not any(each.role == "debug" for each in image.sections):
        return None
    source = debug or blob
    try:
        place = source.path.absolute(), source.start, source.size
        found = reading.isolated.call(read_units, *place, not debug, size=source.size)
    except Failed as cause:
        reading.notes.append(f"The DWARF in {source.path.name!r} can't be read, so it has no units: {cause}.")
        return None
    if found and not found.with_variables:
        limit = units.size(LARGEST_WALK)
        reading.notes.append(f"{source.path.name!r} has over {limit} of debug info, so its variables have no unit.")
    return found
