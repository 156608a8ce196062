"""All the files of a model, and the digests by which a result knows them, wherever they have moved since."""

import functools
import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from perflab.core.errors import PerflabError
from perflab.core.paths import without_home
from perflab.core.result import Result
from perflab.engines.registry import own_engine
from perflab.graph.files import external_files, read_model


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
            whole.update(bytes.fromhex(file_digest(file)))
        except OSError as error:
            raise PerflabError(f"Can't read {file.name!r}: {error.strerror}.") from None
    return whole.hexdigest()


def written_meta(files: Sequence[Path]) -> dict[str, Any]:
    """The model's own file comes first, and the others lie in its folder or below."""
    folder = files[0].parent
    contents = {file.relative_to(folder).as_posix(): file_digest(file) for file in files}
    return {"output_folder": without_home(os.path.abspath(folder)), "output_files": contents}


def model_of(given: object) -> object:
    """The result of `convert`, `optimize` or `tune` stands for the file that it wrote."""
    if not isinstance(given, Result):
        return given
    meta, what = given.meta, f"{given.kind} result {given.name!r}"
    if meta.get("options", {}).get("to") == "compile":
        raise PerflabError("torch.compile writes no file. To race it, run the module with --level compile.")
    if not (output := meta.get("output")):
        raise PerflabError(f"The {what} wrote no model. Name a model's file.")
    if "output_files" not in meta:
        return output
    places = [output, os.path.join(meta["output_folder"], Path(output).name)]
    paths = [Path(os.path.expanduser(each)) for each in places]
    for place, path in zip(places, paths, strict=True):
        if _holds(path.parent, meta["output_files"]):
            return place
    fate = "has changed since" if os.path.exists(paths[1]) else "is gone"
    raise PerflabError(f"The {what} wrote {places[1]!r}, which {fate}. Run that command again, or name a model's file.")


def _holds(folder: Path, contents: Mapping[str, str]) -> bool:
    try:
        return all(
            (folder / name).is_file() and file_digest(folder / name) == digest for name, digest in contents.items()
        )
    except OSError:
        return False


def file_digest(file: Path) -> str:
    status = file.stat()
    return _read_digest(file.absolute(), (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@functools.lru_cache(maxsize=64)
def _read_digest(file: Path, status: tuple[int, ...]) -> str:
    """A command asks several times, and `status` changes when the file does."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
