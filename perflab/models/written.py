"""A result knows the model that it wrote by its contents, wherever the working folder has gone since."""

import functools
import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from perflab.core.errors import PerflabError
from perflab.core.paths import without_home
from perflab.core.result import Result


def written_meta(files: Sequence[Path]) -> dict[str, Any]:
    """The model's own file comes first, and the others lie in its folder or below."""
    folder = files[0].parent
    contents = {file.relative_to(folder).as_posix(): _digest(file) for file in files}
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
        return all((folder / name).is_file() and _digest(folder / name) == digest for name, digest in contents.items())
    except OSError:
        return False


def _digest(file: Path) -> str:
    status = file.stat()
    return _read_digest(file.absolute(), (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@functools.lru_cache(maxsize=64)
def _read_digest(file: Path, status: tuple[int, ...]) -> str:
    """A command asks several times, and `status` changes when the file does."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
