"""Mach-O and PE files, which lief reads in an isolated process."""

import io
from pathlib import Path

from perflab.binary.blob import Blob, Damaged
from perflab.binary.image import Image, check_spans
from perflab.binary.isolation import Failed, IsolatedProcess
from perflab.binary.macho import check_macho, macho_image
from perflab.binary.pe import check_pe, pe_image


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
