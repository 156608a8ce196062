"""The user's files that have a library's name, such as `secrets.py` beside a script.

While perflab works, such a name means the library. At all other times it means the user's file, as in plain Python.
This module is the first to be imported, so it uses nothing that such a file could stand in for.
"""

import _thread
import os
import sys
from importlib.machinery import FrozenImporter, ModuleSpec, PathFinder

_STANDARD_LIBRARY = os.path.dirname(os.__file__)


class _Libraries:
    """Inside a `with` block, imports pass the user's namesakes by. Blocks may overlap, in any threads."""

    def __init__(self) -> None:
        self._lock = _thread.RLock()
        self._holders = 0
        self._stamp: object = None
        self.shadowed: set[str] = set()
        self._exchanged: set[str] = set()
        # For each name that has two meanings, the modules of the one that is not in force.
        self._aside: dict[str, dict[str, object]] = {}

    def __enter__(self) -> None:
        self.hold(look=True)

    def __exit__(self, *exception: object) -> None:
        self.release()

    def hold(self, look: bool) -> None:
        """With `look`, the folders are searched again if they have changed."""
        with self._lock:
            self._holders += 1
            if look and (stamp := _stamp()) != self._stamp:
                self._stamp, self.shadowed = stamp, _shadowed()
            for name in self.shadowed - self._exchanged:
                # A library that the user's code has got already stays the one for both.
                loaded = sys.modules.get(name)
                if name in self._aside or loaded is None or _is_users(getattr(loaded, "__spec__", None)):
                    self._take(name)

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders and self._exchanged:
                sys.meta_path[:] = [each for each in sys.meta_path if each is not self]
                while self._exchanged:
                    self._exchange(self._exchanged.pop())

    def disown(self) -> None:
        """Inside a block, for a script that is about to start: what has been imported so far was perflab's doing."""
        with self:
            for name in self.shadowed - self._exchanged:
                self._exchange(name)
                self._take(name)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._exchanged:
            return None
        if spec := _library(name):
            return spec
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)

    def _take(self, name: str) -> None:
        if not self._exchanged:
            sys.meta_path.insert(0, self)
        self._exchanged.add(name)
        self._exchange(name)

    def _exchange(self, name: str) -> None:
        leaving = [each for each in list(sys.modules) if each.partition(".")[0] == name]
        arriving = self._aside.get(name, {})
        self._aside[name] = {each: sys.modules.pop(each) for each in leaving}
        sys.modules.update(arriving)  # type: ignore[arg-type]


def _users_folders() -> list[str]:
    """The entries of `sys.path` that come before the standard library, and the working folder's."""
    entries = [each for each in sys.path if isinstance(each, str)]
    early = entries[: entries.index(_STANDARD_LIBRARY)] if _STANDARD_LIBRARY in entries else entries[:1]
    here = ("", ".", _absolute(""))
    return [each for each in entries if (each in early or each in here) and not _is_installed(_absolute(each))]


def _is_installed(folder: str) -> bool:
    return folder.endswith("-packages") or folder == _STANDARD_LIBRARY


def _absolute(folder: str) -> str:
    try:
        return os.path.abspath(folder)
    except OSError:
        return folder


def _stamp() -> object:
    folders = [_absolute(each) for each in _users_folders()]
    return list(sys.path), [(each, os.stat(each).st_mtime_ns) for each in folders if os.path.isdir(each)]


def _shadowed() -> set[str]:
    """A package with an installed library's name is left alone: it is a checkout that the user means to use."""
    users = _users_folders()
    present = _listed(users)
    files = {each.removesuffix(".py") for each in present if each.endswith(".py")}
    installed = _listed([each for each in sys.path if isinstance(each, str) and each not in users] if files else [])
    names = files & {each.partition(".")[0] for each in installed}
    names = {name for name in names if (spec := _library(name)) and spec.origin}
    names |= (files | present) & sys.stdlib_module_names
    names -= {*sys.builtin_module_names, "encodings", "__main__", "__init__"}
    return {name for name in names if not FrozenImporter.find_spec(name) and _is_users(PathFinder.find_spec(name))}


def _listed(folders: list[str]) -> set[str]:
    names: set[str] = set()
    for folder in folders:
        try:
            names.update(os.listdir(folder or "."))
        except (OSError, ValueError):
            continue
    return names


def _library(name: str) -> ModuleSpec | None:
    users = _users_folders()
    return PathFinder.find_spec(name, [each for each in sys.path if each not in users])


def _is_users(spec: ModuleSpec | None) -> bool:
    if spec is None or spec.origin is None:
        return False
    folder = os.path.dirname(os.path.dirname(spec.origin) if spec.submodule_search_locations else spec.origin)
    return _absolute(folder) in map(_absolute, _users_folders())


libraries = _Libraries()
