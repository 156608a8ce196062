"""Paddle's inference models on disk: a program, and beside it the weights."""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

from perflab.core.document import Document
from perflab.core.errors import PerflabError
from perflab.core.files import is_paddle_json
from perflab.engines.pretrained import find_config

PIR, LEGACY, WEIGHTS = ".json", ".pdmodel", ".pdiparams"


def find_program(path: Path) -> Path | None:
    """The program that a file, a prefix or a folder stands for. Of two under one prefix, it is the PIR one."""
    if path.is_dir():
        return _only_program(path)
    if path.suffix.lower() in (PIR, LEGACY):
        return None if find_config(path) else path
    if path.suffix.lower() == WEIGHTS:
        path = path.with_suffix("")
    elif path.exists():
        return None
    return _beside(path, PIR) or _beside(path, LEGACY)


def weights_of(program: Path) -> Path | None:
    return _beside(program.with_suffix(""), WEIGHTS)


def loadable(program: Path, folder: Path) -> Path:
    """Paddle tells the two kinds apart by a suffix in small letters, and reads JSON only as UTF-8."""
    encoding = "utf-8"
    if is_paddle_json(program):
        with program.open("rb") as stream:
            encoding = json.detect_encoding(stream.read(4))
    if program.suffix in (PIR, LEGACY) and encoding == "utf-8":
        return program
    copy = Path(tempfile.mkdtemp(dir=folder), program.stem + program.suffix.lower())
    if encoding == "utf-8":
        shutil.copyfile(program, copy)
    else:
        copy.write_text(Document.read(program).text, "utf-8")
    copy_weights(program, copy)
    return copy


def copy_weights(program: Path, target: Path) -> None:
    if weights := weights_of(program):
        shutil.copyfile(weights, target.with_suffix(WEIGHTS))


def _beside(prefix: Path, suffix: str) -> Path | None:
    with contextlib.suppress(OSError, ValueError):
        files = (prefix.with_name(prefix.name + spelling) for spelling in (suffix, suffix.upper()))
        return next((file for file in files if file.is_file()), None)
    return None


def _only_program(folder: Path) -> Path | None:
    programs = {}
    with contextlib.suppress(OSError):
        for file in sorted(folder.iterdir(), key=lambda file: file.suffix.lower() == PIR):
            if file.suffix.lower() == LEGACY or is_paddle_json(file):
                programs[file.stem] = file
    if len(programs) > 1:
        raise PerflabError(f"{folder.name!r} holds several Paddle models. Name one of: {', '.join(sorted(programs))}.")
    return next(iter(programs.values()), None)
