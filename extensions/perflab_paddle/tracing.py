"""Paddle's profiler: as a part of a trace, and for the time of each operator."""

import contextlib
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import paddle
from paddle import profiler
from paddle.io.dataloader import dataloader_iter

from perflab.core.errors import PerflabError
from perflab.core.patching import replacing
from perflab.core.span_log import SpanLog
from perflab.engines.operators import Profile, timed
from perflab.engines.protocol import Settings
from perflab.timeline.chrome_json import read_and_remove
from perflab.timeline.dialects import without_duration
from perflab.timeline.frameworks import timed_loading
from perflab.timeline.operator_calls import Call, show_shapes
from perflab.timeline.operator_runs import RUN_MARK, Timed, split_into_runs
from perflab_paddle.session import PaddleSession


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


class PaddleOperators:
    def __init__(self, model: Path, settings: Settings, inputs: Mapping[str, Any], folder: Path) -> None:
        self._file = Path(tempfile.mkdtemp(dir=folder), "trace.json")
        self._session = PaddleSession(model, settings)
        self.bind(inputs)
        self._profiler = start_profiler(record_shapes=True)

    def bind(self, inputs: Mapping[str, Any]) -> None:
        self._call = self._session.bind(inputs)

    def run(self) -> float:
        with profiler.RecordEvent(RUN_MARK):
            return timed(self._call)

    def finish(self) -> Profile:
        stop_profiler(self._profiler)
        self._profiler.export(str(self._file), "json")
        events = [each for each in read_and_remove(self._file) if each.ph == "X"]
        marks = [each for each in events if each.name.startswith(RUN_MARK)]
        *runs, _ = split_into_runs(marks, [each for each in events if each.cat == "Operator"])
        return Profile([list(map(_call, run)) for run in runs])


def _call(found: Timed) -> Call:
    op = re.sub(r"^(pd_op|onednn_op)\.|_instruction$", "", without_duration(found.event.name))
    shapes = [shape for group in found.event.arguments().get("input_shapes", {}).values() for shape in group]
    return Call(op, None, found.seconds, shapes=show_shapes(shapes), device="cpu")
