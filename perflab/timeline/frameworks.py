"""What a trace needs from a framework."""

import contextlib
import functools
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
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
