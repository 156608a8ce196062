"""All the files of a model, and a digest that tells whether two models are the same."""

import contextlib
import hashlib
import os
from pathlib import Path

from perflab.core.errors import PerflabError
from perflab.engines.registry import own_engine
from perflab.graph.files import external_files, read_model
from perflab.models.sources import label
from perflab.models.variants import Variant


def files_of(model: Path) -> list[Path]:
    """The model's own file, then those of its weights."""
    engine = own_engine(model)
    if model.suffix.lower() in (".onnxtxt", ".ort"):
        return [model]
    if engine is None or "onnx" in engine.formats[:1]:
        return [model, *(model.parent / name for name in external_files(read_model(model)))]
    suffixes = dict.fromkeys(engine.weight_suffixes.values())
    spellings = ([model.with_suffix(each) for each in (suffix, suffix.upper())] for suffix in suffixes)
    return [model, *(found for files in spellings if (found := next(filter(Path.is_file, files), None)))]


def digest_of(model: Path) -> str:
    """Of the contents alone, so that a renamed copy has the same."""
    whole = hashlib.sha256()
    for file in files_of(model):
        try:
            with file.open("rb") as stream:
                whole.update(hashlib.file_digest(stream, "sha256").digest())
        except OSError as error:
            raise PerflabError(f"Can't read {file.name!r}: {error.strerror}.") from None
    return whole.hexdigest()


def library_digests(variant: Variant) -> dict[str, str]:
    """By label, for those of the variant's libraries that can be read."""
    digests = {}
    for path in (each for paths in variant.engine.libraries.values() for each in paths.split(os.pathsep)):
        with contextlib.suppress(OSError, ValueError):
            if (file := Path(path).expanduser()).is_file():
                with file.open("rb") as stream:
                    digests[label(file)] = hashlib.file_digest(stream, "sha256").hexdigest()
    return digests
