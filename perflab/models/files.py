"""All the files of a model, and the digests by which a result knows them, wherever they have moved since."""

import functools
import hashlib
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from perflab.core.errors import PerflabError
from perflab.core.paths import without_home
from perflab.core.result import Result
from perflab.core.stamps import Stamp, stamp
from perflab.engines.pretrained import files_beside, is_pretrained
from perflab.engines.registry import own_engine
from perflab.graph.files import external_files, read_outline
from perflab.models.recorded import recorded

_FINE_TICK_S, _COARSE_TICK_S = 0.05, 2.0


def files_of(model: Path) -> list[Path]:
    """The model's own file, then those of its weights."""
    if is_pretrained(model):
        return [model, *files_beside(model)]
    if is_binary_onnx(model):
        return [model, *(model.parent / name for name in external_files(read_outline(model)[0]))]
    engine = own_engine(model)
    assert engine is not None
    suffixes = dict.fromkeys(engine.weight_suffixes.values())
    spellings = ([model.with_suffix(each) for each in (suffix, suffix.upper())] for suffix in suffixes)
    return [model, *(found for files in spellings if (found := next(filter(Path.is_file, files), None)))]


def is_binary_onnx(model: Path) -> bool:
    """A file that no engine claims is taken for one."""
    engine = own_engine(model)
    return engine is None or ("onnx" in engine.formats[:1] and model.suffix.lower() not in (".onnxtxt", ".ort"))


def digest_of(model: Path) -> str:
    """Of the contents alone, so that a renamed copy has the same."""
    return joint_digest(files_of(model))


def joint_digest(files: Sequence[Path]) -> str:
    whole = hashlib.sha256()
    for file in files:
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
    """The result of `convert`, `optimize` or `tune` stands for the file that it wrote.

    A profile's model or a live session stands for what it was loaded from.
    """
    if known := recorded(given):
        return known.source
    if not isinstance(given, Result):
        return given
    meta, what = given.meta, f"{given.kind} result {given.name!r}"
    if meta.get("options", {}).get("to") == "compile":
        raise PerflabError("torch.compile writes no file. To race it, run the module with --level compile.")
    if len(given.models):
        raise PerflabError(f"The {what} is no model. Name one of those in it, as in {given.id}.models[0].")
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
    """A file that was only just written may be written again within one tick of its dates."""
    status = file.stat()
    tick_s = _FINE_TICK_S if status.st_ctime_ns % 10**9 else _COARSE_TICK_S
    is_settled = abs(time.time() - max(status.st_mtime, status.st_ctime)) > tick_s
    return (_read_digest if is_settled else _read_digest.__wrapped__)(file.absolute(), stamp(file))


@functools.lru_cache(maxsize=256)
def _read_digest(file: Path, status: Stamp | None) -> str:
    """Commands ask again and again, and `status` changes when the file does."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
