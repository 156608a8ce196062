"""The one rule on replacing files.

perflab replaces only a file that the user named for that purpose, or a side file that belongs to the file being
replaced. Nobody means by an output's name a file that the same command reads, or by a report's name a model.
"""

import contextlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from perflab.core.errors import PerflabError
from perflab.core.files import is_paddle_json
from perflab.core.paths import without_home

# A report's name can lead to one of these through a link.
_MODEL_SUFFIXES = {".onnx", ".onnxtxt", ".ort", ".pt2", ".xml", ".bin", ".data", ".pdmodel", ".pdiparams"}
_ONNX_START, _GZIP_START = b"\x08", b"\x1f\x8b"


def allow_writing(
    files: Iterable[Path], named: Iterable[Path] = (), read: Mapping[Path, str] | None = None, advice: str = ""
) -> None:
    """Raise unless each of `files` is new, or may be replaced.

    `named` is what the user named, with its side files. `read` says what each file that the command reads is to it.
    """
    named = list(named)
    for file in filter(os.path.lexists, files):
        shown = repr(without_home(str(file)))
        if role := next((role for each, role in (read or {}).items() if _is_same(file, each)), None):
            raise PerflabError(f"{shown} is {role}, which perflab never changes. Choose another output.")
        if not any(file == each or _is_same(file, each) for each in named):
            raise PerflabError(f"{shown} is in the way{advice}. Choose another name, or move that file.")


def allow_report(target: Path) -> None:
    if _is_model(Path(os.path.realpath(target))):
        raise PerflabError(
            f"{without_home(str(target))!r} is a model, so no report is written over it. Choose another name."
        )


def _is_model(path: Path) -> bool:
    """Paddle's programs share a suffix with exports, and TensorFlow's and ONNX's .pb one with pprof's gzip."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                start, suffix = stream.read(2), path.suffix.lower()
            foreign = start.startswith(_ONNX_START) or (suffix == ".pb" and start not in (_GZIP_START, b""))
            return foreign or suffix in _MODEL_SUFFIXES or is_paddle_json(path)
    return False


def _is_same(one: Path, other: Path) -> bool:
    with contextlib.suppress(OSError):
        return one.samefile(other)
    return False
