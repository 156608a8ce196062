"""Writing files so that a failure loses nothing, and reading text as people save it."""

import contextlib
import errno
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from perflab.core import limits
from perflab.core.errors import PerflabError
from perflab.core.interrupts import defers_interrupts


def as_path(value: object, role: str) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise PerflabError(f"The {role} must be a path, not {value!r:.60}.")
    if not can_be_path(value):
        absolute(Path(value))
        raise PerflabError(f"The {role} {os.fspath(value)!r:.60} is too long for a path, or can't be one.")
    return Path(os.path.expanduser(value))


def working_folder() -> str | None:
    """None once it has been deleted."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


def require_working_folder(user: str) -> None:
    if working_folder() is None:
        raise PerflabError(
            f"The working folder has been deleted, and {user} needs it. Change to another, with %cd or os.chdir."
        ) from None


@contextlib.contextmanager
def naming_lost_folder(user: str) -> Iterator[None]:
    """Libraries ask for the working folder, some as they are imported."""
    try:
        yield
    except FileNotFoundError as error:
        if error.filename is None:
            require_working_folder(user)
        raise


def absolute(path: Path) -> Path:
    if not path.is_absolute():
        require_working_folder(f"the path {str(path)!r}")
    return path.absolute()


def can_be_path(value: str | os.PathLike[str]) -> bool:
    """False for what makes even `Path.exists` or `Path.absolute` raise. A result's name may be such a text."""
    try:
        os.stat(os.path.expanduser(value))
    except ValueError:
        return False
    except OSError as error:
        reachable = os.path.isabs(os.path.expanduser(value)) or working_folder() is not None
        return reachable and error.errno != errno.ENAMETOOLONG
    return True


@defers_interrupts
def write_atomically(path: Path, data: bytes) -> None:
    """Put `data` at `path` whole, or leave what was there. Missing folders are made."""
    target = Path(os.path.realpath(absolute(path)))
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
    limits.JSON_FILE.check_file(path)
    try:
        value = json.loads(path.read_bytes())
    except OSError as error:
        raise PerflabError(f"Can't read {path.name!r}: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise PerflabError(f"{path.name!r} is not valid JSON: {error.msg} ({place}).") from None
    except UnicodeDecodeError:
        raise PerflabError(f"{path.name!r} is not Unicode text. Save it as UTF-8.") from None
    except ValueError:
        raise PerflabError(f"{path.name!r} holds a number with thousands of digits. Check the file.") from None
    except RecursionError:
        raise limits.NESTING.refusal(repr(path.name)) from None
    limits.check_nesting(value, repr(path.name))
    return value


def is_paddle_json(path: Path) -> bool:
    """Paddle's programs share their suffix with every other JSON file, and start with this key."""
    with contextlib.suppress(OSError, ValueError):
        if path.suffix.lower() == ".json" and path.is_file():
            with path.open("rb") as stream:
                return b'"base_code"' in stream.read(400).replace(b"\0", b"")
    return False
