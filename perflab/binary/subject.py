"""What is being measured, read into pieces: one file, a model, a wheel, a folder, a package or a CMake build."""

import contextlib
import hashlib
import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from perflab.binary.blob import Blob
from perflab.binary.cmake import is_graph, read_build
from perflab.binary.image import as_text
from perflab.binary.links import Graph
from perflab.binary.needed import needed_graph
from perflab.binary.packages import Files, folder_files, package_files, unpack
from perflab.binary.pieces import Pieces, joined, labelled, listed
from perflab.binary.reading import Reading, native_format, native_pieces, not_native
from perflab.binary.weights import Model, ModelReader, model_pieces, weight_table
from perflab.core.errors import PerflabError, suggest
from perflab.core.files import as_path
from perflab.core.progress import Progress
from perflab.core.temporary import temporary_folder

_SMALLEST_COPY = 100_000


@dataclass
class Subject:
    """`packed` has the bytes that each file takes in a wheel, and `copies` the original of each, with its size."""

    name: str
    kind: str
    reading: Reading
    pieces: Pieces = None
    weights: list[pd.DataFrame] = field(default_factory=list)
    graph: Graph | None = None
    packed: dict[str, int] = field(default_factory=dict)
    packed_bytes: int | None = None
    copies: dict[str, tuple[str, int]] = field(default_factory=dict)


def read_subject(
    given: object, reading: Reading, progress: Progress, dot: Path | None = None, models: ModelReader | None = None
) -> Subject:
    """`dot` is a graph from CMake, which then stands in the place of the graph of needed libraries."""
    path = as_path(given, "thing to measure")
    subject = Subject(Path(os.path.abspath(path)).name or str(path), "", reading)
    build = read_build(dot, path) if dot else None
    known: dict[str, int] = {}
    with contextlib.ExitStack() as stack:
        blob = Blob.open(path) if os.path.exists(path) and not path.is_dir() else None
        if blob and native_format(blob):
            files = {path.name: path}
            subject.pieces = labelled(native_pieces(blob, reading), "file", path.name)
        elif reading.debug and os.path.exists(path):
            raise PerflabError(f"A debug file goes with one ELF library or program, and {subject.name!r} is not one.")
        elif blob and blob.head(2) == b"PK" and path.suffix.lower() != ".onnx":
            scratch = stack.enter_context(temporary_folder()).resolve()
            subject.packed, known = unpack(path, scratch, progress, _SMALLEST_COPY)
            subject.kind, subject.packed_bytes = "wheel" if path.suffix.lower() == ".whl" else "zip file", blob.size
            files = {label: scratch / label for label in sorted(subject.packed)}
        elif blob and is_graph(blob.head(200)):
            build, subject.kind = read_build(path), "CMake build"
            files = {label: file for own in build.files.values() for label, file in own.items()}
        elif path.is_dir():
            subject.kind, files = "folder", folder_files(path)
        elif models and (model := models(path, True)):
            subject.kind, files = f"{model.format} model", {_beside(each, path): each for each in model.files}
            subject.pieces = joined(_model(model, {file: label for label, file in files.items()}, subject))
        elif blob:
            raise not_native(blob)
        else:
            subject.kind, files = "package", _package(given, path)
        if subject.pieces is None:
            subject.pieces = _many(files, known, subject, progress, models)
        if build:
            subject.graph = build.graph
        elif own := {file: reading.linkages[file] for file in files.values() if file in reading.linkages}:
            subject.graph = needed_graph(own, {file: label for label, file in files.items()}, reading.isolated)
    return subject


def _package(given: object, path: Path) -> Files:
    if isinstance(given, str) and given == path.name and (files := package_files(given)) is not None:
        return files
    neighbours: list[str] = []
    with contextlib.suppress(OSError, ValueError):
        neighbours = os.listdir(path.parent)
    hint = suggest(path.name, neighbours, otherwise="Check the name and the working folder.")
    raise PerflabError(f"There is no file, folder or installed package {path.name!r}. {hint}")


def _many(
    files: Files, known: dict[str, int], subject: Subject, progress: Progress, models: ModelReader | None
) -> Pieces:
    """A file that can't be read as what it seems to be still counts, whole. `known` has sizes of files not on disk."""
    left = {path: label for label, path in files.items()}
    parts, whole, sizes = [], [], {}
    for path in list(left) if models else ():
        try:
            if models and path in left and (model := models(path, False)):
                parts += _model(model, left, subject)
        except PerflabError as error:
            subject.reading.notes.append(f"Counted whole: {error}")
    for done, (path, label) in enumerate(left.items()):
        progress.show(0.25 + done / len(left) / 2, f"reading {path.name}")
        sizes[path] = known[label] if label in known else path.stat().st_size
        try:
            if sizes[path] and label not in known and native_format(blob := Blob.open(path)):
                parts.append(labelled(native_pieces(blob, subject.reading, alone=False), "file", label))
                continue
        except PerflabError as error:
            subject.reading.notes.append(f"Counted whole: {error}")
        whole.append(path)
    subject.copies = _copies(sizes, left)
    return joined([*parts, listed([sizes[path] for path in whole], file=[left[path] for path in whole])])


def _model(model: Model, left: dict[Path, str], subject: Subject) -> list[Pieces]:
    """The pieces of those of its files that are `left`, which are taken out."""
    own = [path for path in model.files if path in left]
    subject.reading.formats.add(model.format)
    subject.reading.notes += model.notes
    table = weight_table(each for each in model.weights if each.path in own)
    subject.weights.append(table.assign(model=as_text(left[own[0]])))
    return [labelled(model_pieces(model, path), "file", left.pop(path)) for path in own]


def _beside(file: Path, model: Path) -> str:
    return Path(os.path.relpath(file, model.parent)).as_posix()


def _copies(sizes: dict[Path, int], labels: dict[Path, str]) -> dict[str, tuple[str, int]]:
    alike = defaultdict(list)
    for path, size in sizes.items():
        alike[size].append(path)
    firsts: dict[bytes, Path] = {}
    copies = {}
    for path in (path for size, paths in alike.items() if size >= _SMALLEST_COPY and paths[1:] for path in paths):
        with contextlib.suppress(OSError), path.open("rb") as file:
            if (
                first := firsts.setdefault(hashlib.file_digest(file, "sha256").digest(), path)
            ) != path and not path.samefile(first):
                copies[as_text(labels[path])] = as_text(labels[first]), sizes[path]
    return copies
