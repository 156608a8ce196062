"""Paddle's events for a trace. This module is loaded only after the user has imported Paddle."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import paddle
from paddle import profiler
from paddle.io.dataloader import dataloader_iter

from perflab.core.errors import PerflabError
from perflab.core.span_log import SpanLog
from perflab.timeline.frameworks import replacing, timed_loading


class PaddleTracing:
    """Paddle marks all four phases itself."""

    @contextlib.contextmanager
    def time_loading(self, log: SpanLog) -> Iterator[None]:
        # Private, but they also serve the iterators that were made before the trace began.
        with (
            replacing(dataloader_iter._DataLoaderIterSingleProcess, "__next__", timed_loading(log)),
            replacing(dataloader_iter._DataLoaderIterMultiProcess, "__next__", timed_loading(log)),
        ):
            yield

    def start(self, log: SpanLog, memory: bool) -> None:
        self._profiler = start_profiler(profile_memory=memory)

    def mark(self, name: str) -> contextlib.AbstractContextManager[object]:
        marker: contextlib.AbstractContextManager[object] = profiler.RecordEvent(name)
        return marker

    def stop(self) -> None:
        stop_profiler(self._profiler)

    def abandon(self) -> None:
        # Stopping it would call into CUDA, which a child must not.
        if not paddle.device.is_compiled_with_cuda():
            self.stop()

    def save(self, path: Path) -> None:
        vars(self).pop("_profiler").export(str(path), "json")


def start_profiler(**options: bool) -> profiler.Profiler:
    # Its default for `on_trace_ready` writes into the working folder.
    made = profiler.Profiler(on_trace_ready=lambda _: None, **options)
    if made.profiler is None:
        raise PerflabError("a paddle.profiler.Profiler exists, and Paddle allows one. Set its .profiler to None")
    made.start()
    return made


def stop_profiler(running: profiler.Profiler) -> None:
    try:
        running.stop()
    finally:
        # Paddle refuses a second profiler for as long as the first is referenced.
        running.profiler = None
