"""Writing files so that a failure loses nothing, and reading text as people save it."""

import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Any

from perflab.core.errors import PerflabError


def as_path(value: object, role: str) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise PerflabError(f"The {role} must be a path, not {value!r:.60}.")
    return Path(os.path.expanduser(value))


def write_atomically(path: Path, data: bytes) -> None:
    """Put `data` at `path` whole, or leave what was there. Missing folders are made."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if target.is_file():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise PerflabError(f"Can't write {str(path)!r}: {error.strerror}.") from None


def read_json(path: Path) -> Any:
    """Parse a JSON file in UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    try:
        return json.loads(path.read_bytes())
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise PerflabError(f"{path.name!r} is not valid JSON: {error.msg} ({place}).") from None
    except UnicodeDecodeError:
        raise PerflabError(f"{path.name!r} is not Unicode text. Save it as UTF-8.") from None
    except RecursionError:
        raise PerflabError(f"{path.name!r} is nested too deeply to read.") from None
