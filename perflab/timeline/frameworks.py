"""What a trace needs from a framework, and noticing which frameworks are in use."""

import contextlib
import functools
import importlib.abc
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib import metadata
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

from perflab.core.span_log import SpanLog


class Framework(Protocol):
    """A class in the `perflab.tracing` entry point group, under the name of the framework's module.

    It is loaded only once the user has imported that module. Each method may raise PerflabError.
    """

    def time_loading(self, log: SpanLog) -> contextlib.AbstractContextManager[object]:
        """Time the framework's data loaders, in every step, with `log.open(..., "data", keep=False)`."""

    def start(self, log: SpanLog, memory: bool) -> None: ...

    def mark(self, name: str) -> contextlib.AbstractContextManager[object]:
        """An event in the framework's own trace, by which its clock is set against ours."""

    def stop(self) -> None: ...

    def abandon(self) -> None:
        """Optional. In a forked child, in place of `stop`: stop recording, without waiting for a thread or a device."""

    def save(self, path: Path) -> None:
        """Write what was recorded as a Chrome trace."""


@functools.cache
def registered() -> dict[str, metadata.EntryPoint]:
    return {point.name: point for point in metadata.entry_points(group="perflab.tracing")}


@contextlib.contextmanager
def replacing(owner: Any, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """Wrap a function of a class or a module for the length of the block."""
    original = vars(owner)[name]
    wrapper = functools.wraps(original)(wrap(original))
    setattr(owner, name, wrapper)
    try:
        yield
    finally:
        if vars(owner).get(name) is wrapper:
            setattr(owner, name, original)


def timed_loading(log: SpanLog) -> Callable[[Any], Any]:
    """For `replacing` a data loader's `__next__`."""

    def wrap(original: Any) -> Any:
        def load(iterator: Any) -> Any:
            opened = [log.open("", "data", keep=False)]
            try:
                return original(iterator)
            finally:
                log.close(opened)

        return load

    return wrap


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

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.awaited:
            return None
        others = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, others), None)
        loader: Any = spec and spec.loader
        # A loader that is a class, or has slots, is shared with other modules or can't be changed.
        if isinstance(loader, type) or not hasattr(loader, "__dict__"):
            return spec

        def execute(module: ModuleType) -> None:
            del loader.exec_module
            loader.exec_module(module)
            if name in self.awaited:
                self.awaited.remove(name)
                self._notify(name)

        loader.exec_module = execute
        return spec
