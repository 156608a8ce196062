"""All the files of a model, and a digest that tells whether two models are the same."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from perflab.core.errors import PerflabError
from perflab.engines.registry import own_engine
from perflab.engines.server import WorkerServer
from perflab.graph.external_data import external_files
from perflab.graph.files import read_model
from perflab.models.sources import label, locate
from perflab.models.variants import Variant
from perflab.runner.context import Workshop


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


def digests_of(variants: Iterable[Variant], shop: Workshop) -> dict[str, str]:
    """By label, for the models that are files. A worker reads them, which keeps ONNX out of the user's process."""
    digests = {}
    for variant in variants:
        if isinstance(variant.model, str | os.PathLike) and label(variant.model) not in digests:
            with contextlib.suppress(PerflabError):
                file = locate(variant.model, "model", shop.progress)
                digests[label(variant.model)] = shop.read(variant, _digest, Path(str(file)))
        digests |= library_digests(variant)
    return digests


def library_digests(variant: Variant) -> dict[str, str]:
    """By label, for those of the variant's libraries that can be read."""
    digests = {}
    for path in (each for paths in variant.engine.libraries.values() for each in paths.split(os.pathsep)):
        with contextlib.suppress(OSError, ValueError):
            if (file := Path(path).expanduser()).is_file():
                with file.open("rb") as stream:
                    digests[label(file)] = hashlib.file_digest(stream, "sha256").hexdigest()
    return digests


def setup_digest(variant: Variant, file: Path, shop: Workshop) -> str | None:
    """The same for two rows only if they ran the same file, with the same settings, on one version of one engine."""
    with contextlib.suppress(PerflabError):
        contents = shop.read(variant, _digest, file)
        setup = [contents, variant.describe(), shop.versions[variant.version_key], *library_digests(variant).values()]
        return hashlib.sha256(json.dumps(setup, sort_keys=True).encode()).hexdigest()[:16]
    return None


def _digest(host: WorkerServer, model: Path) -> str:
    """A command's files don't change while it runs, so its worker reads each once."""
    known: dict[Path, str] = vars(host).setdefault("digests", {})
    if model not in known:
        known[model] = digest_of(model)
    return known[model]
