"""Cheap signs that files, or the code that a process runs, have changed. A worker in any environment can take them."""

import contextlib
import hashlib
import os
import re
import sys
from collections.abc import Iterable

Stamp = tuple[int, int, int, int]


def stamp(path: str | os.PathLike[str]) -> Stamp | None:
    """None for what is not there. A program can put back a file's date of change, but not that of its status."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def joint_stamp(paths: Iterable[str]) -> str:
    return hashlib.sha256(ascii([(path, stamp(path)) for path in sorted(set(paths))]).encode()).hexdigest()


def installed_packages() -> list[str]:
    """The folder in which each one's installer recorded it."""
    found = []
    for folder in sys.path:
        with contextlib.suppress(OSError, TypeError, ValueError):
            names = os.listdir(folder or ".")
            found += [os.path.join(folder, name) for name in names if name.endswith((".dist-info", ".egg-info"))]
    return found


def loaded_code() -> list[str]:
    """The files of this process's modules and, on Linux, of its native libraries."""
    files = [vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__")]
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps:
        files += map(os.fsdecode, re.findall(rb" (/.*\.so[.\d]*)$", maps.read(), re.MULTILINE))
    return sorted({file for file in files if isinstance(file, str) and os.path.isabs(file)})
