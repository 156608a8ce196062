"""Wrapping a library's functions for a while, and noticing when the user imports a library."""

import contextlib
import functools
import importlib.abc
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Wrappers whose block ended while a later one lay over them, each with what it wrapped.
_retired: "weakref.WeakKeyDictionary[Any, Any]" = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def replacing(owner: Any, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """Wrap a function of a class or a module for the length of the block. Such blocks may overlap in any order."""
    original, callable_original = vars(owner)[name], getattr(owner, name)
    wrapper = functools.wraps(callable_original)(wrap(callable_original))
    setattr(owner, name, wrapper)
    try:
        yield
    finally:
        if vars(owner).get(name) is wrapper:
            while original in _retired:
                original = _retired[original]
            setattr(owner, name, original)
        else:
            _retired[wrapper] = original


@contextlib.contextmanager
def when_imported(names: Sequence[str], notify: Callable[[str], None]) -> Iterator[None]:
    """Call `notify` for each module that is imported already, and for each other one as its import ends."""
    watcher = _Watcher({name for name in names if name not in sys.modules}, notify)
    for name in names:
        if sys.modules.get(name) is not None:
            notify(name)
    if watcher.awaited:
        sys.meta_path.insert(0, watcher)
    try:
        yield
    finally:
        watcher.awaited.clear()
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(watcher)


class _Watcher(importlib.abc.MetaPathFinder):
    def __init__(self, awaited: set[str], notify: Callable[[str], None]) -> None:
        self.awaited = awaited
        self._notify = notify

    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        if name not in self.awaited:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path) for finder in later)), None)
        loader: Any = spec and spec.loader
        # A loader that is a class, or has slots, is shared with other modules or can't be changed.
        if isinstance(loader, type) or not hasattr(loader, "__dict__"):
            return spec
        inner = loader.exec_module

        def execute(module: ModuleType) -> None:
            vars(loader).pop("exec_module", None)
            inner(module)
            if name in self.awaited:
                self.awaited.remove(name)
                self._notify(name)

        loader.exec_module = execute
        return spec
