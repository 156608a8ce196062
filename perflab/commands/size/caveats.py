"""What a reader must know to trust a size result: what could not be read, and what is not known."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from perflab.binary.elf import LTO
from perflab.binary.levels import Inventory
from perflab.binary.reading import Reading
from perflab.binary.subject import Subject
from perflab.commands.size.graph_tables import some
from perflab.commands.size.question import Question
from perflab.core import units

_MOST_NOTES = 5
_MUCH_BYTES = 1_000_000
_NEEDS = {
    "member": "a static archive",
    "arch": "a fat Mach-O file",
    "unit": "DWARF in an ELF file. Build with -g, or give --debug",
    **dict.fromkeys(("weight", "dtype", "module"), "a model"),
}


def caveats(inventory: Inventory, subject: Subject, question: Question, meta: Mapping[str, Any]) -> Iterator[str]:
    reading = subject.reading
    yield from _notes(reading)
    sections = inventory.labels("section")
    if LTO in sections.texts(np.unique(sections.codes)):
        yield "It was built with -flto, and holds the compiler's own form of the code. Measure what is linked from it."
    if reading.stripped and meta["code_bytes"]:
        share = units.percent(meta["covered_code_bytes"] / meta["code_bytes"])
        if meta["file_count"] > 1:
            count = units.counted(len(reading.stripped), "file is", "files are")
            yield f"{count} stripped. Over all the files, symbols cover {share} of the code."
        else:
            more = "a debug file with --debug, or " * ("ELF" in reading.formats) + "an unstripped build"
            yield f"It is stripped: its symbols cover {share} of its code. For the rest, give {more}."
    elif reading.stripped:
        yield "It is stripped, and has no sections of code to go by. `--by segment` shows what is loaded."
    elif meta["code_bytes"] - meta["covered_code_bytes"] > max(_MUCH_BYTES, meta["code_bytes"] / 5):
        yield f"Symbols cover {units.percent(meta['covered_code_bytes'] / meta['code_bytes'])} of the code."
    gaps = int(
        inventory.file_bytes[(inventory.labels("segment").codes > 0) & (inventory.labels("section").codes == 0)].sum()
    )
    if meta["code_bytes"] and gaps > max(_MUCH_BYTES, meta["file_bytes"] / 50):
        yield f"{units.size(gaps)} is in no section: padding, or old tables that a tool such as patchelf left behind."
    if {"symbol", "namespace", "template", "group"} & set(question.by):
        if "Mach-O" in reading.formats:
            yield "Mach-O symbols have no sizes. Each is an estimate: the distance to the next."
        if "PE" in reading.formats:
            yield "A PE file has no symbols with sizes, so its bytes are unattributed."
    for level in question.by:
        if level in _NEEDS and not inventory.labels(level).codes.any():
            yield f"There is nothing to break down by {level}: that takes {_NEEDS[level]}."
    if question.groups:
        labels = inventory.labels("group")
        if unused := [name for name in question.groups if name not in labels.texts(np.unique(labels.codes))]:
            yield f"No name falls in {some(unused)}. A name goes to the first group whose pattern is found in it."
    if graph := subject.graph:
        unsized = [name for name in graph.reach() if graph.targets[name].file_bytes is None]
        if missing := [name for name in unsized if graph.targets[name].type == "not found"]:
            yield f"Not found on this machine, and so not in the weight of what it needs: {some(missing)}."
        if unbuilt := [name for name in unsized if graph.targets[name].type not in ("outside", "not found")]:
            yield f"No built file was found for {some(unbuilt)}. Build first, and keep the graph in the build's folder."


def base_caveats(new: Subject, old: Subject, question: Question) -> Iterator[str]:
    yield from (f"In the base: {note}" for note in _notes(old.reading))
    if bool(new.reading.stripped) != bool(old.reading.stripped):
        yield "Only one side is stripped, so a symbol can seem added or removed when only its name is."
    if "unit" in question.by and not _units(new) & _units(old):
        yield "The two share no compile unit's path. Build both from one folder, or with -ffile-prefix-map."
    if new.graph and old.graph and not question.graph:
        sides = (new.graph.targets, old.graph.targets)
        now, before = ({name for name, each in side.items() if each.type != "input"} for side in sides)
        if now - before:
            yield f"It now pulls in {some(sorted(now - before))}."
        if before - now:
            yield f"It no longer pulls in {some(sorted(before - now))}."


def _units(subject: Subject) -> set[str]:
    return set(filter(None, subject.pieces["unit"].unique().to_pylist()))


def _notes(reading: Reading) -> Iterator[str]:
    notes = list(dict.fromkeys(reading.notes))
    yield from notes[:_MOST_NOTES]
    if notes[_MOST_NOTES:]:
        yield f"The like holds for {units.counted(len(notes) - _MOST_NOTES, 'more file')}."
