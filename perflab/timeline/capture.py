"""One framework's profiler, run for a cycle, and its events brought onto perflab's clock."""

import contextlib
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from perflab.core.document import Document
from perflab.core.errors import PerflabError
from perflab.core.span_log import SpanLog
from perflab.core.temporary import temporary_folder
from perflab.timeline.chrome_json import parse
from perflab.timeline.chrome_reader import read_events
from perflab.timeline.dialects import CLOCK_MARK
from perflab.timeline.frameworks import Framework
from perflab.timeline.record import Trace

_MARKS = 8
_CHATTER = re.compile(rb"^(USDT:|STAGE:|I\d{4} .* chrometracing_logger\.cc).*\n", re.MULTILINE)


class Capture:
    def __init__(self, framework: Framework, log: SpanLog, memory: bool, clock: Callable[[], int]) -> None:
        self._framework, self._clock = framework, clock
        self._readings: list[tuple[int, int, int]] = []
        with _without_chatter():
            framework.start(log, memory)
        self._mark()

    def stop(self) -> None:
        try:
            self._mark()
        finally:
            with _without_chatter():
                self._framework.stop()

    def read(self, start: int, end: int) -> Trace:
        """The events that began between two readings of our clock. A device may begin its work later."""
        with temporary_folder() as folder:
            with _without_chatter():
                self._framework.save(path := folder / "trace.json")
            parsed = parse(Document.read(path))
        trace = read_events(parsed)
        events = trace.events
        marks = events[events["name"] == CLOCK_MARK].sort_values("start")
        if len(marks) != len(self._readings):
            raise PerflabError("another profiler stopped or restarted its recording")
        ours = self._converter(marks["start"].to_numpy(), marks["end"].to_numpy())
        events = events.assign(start=ours(events["start"]), end=ours(events["end"]))
        events = events[(events["start"] >= start) & ((events["start"] < end) | events["on_device"])]
        events = events[(events["name"] != CLOCK_MARK) & (events["category"] != "step")]
        allocations = trace.allocations.assign(time=ours(trace.allocations["time"]))
        allocations = allocations[allocations["time"].between(start, end)]
        notes = [f"A framework's trace {parsed.damage}."] if parsed.damage else []
        return Trace(events, allocations, trace.processes, trace.threads, notes=notes)

    def _mark(self) -> None:
        for _ in range(_MARKS):
            before = self._clock()
            with self._framework.mark(CLOCK_MARK):
                inside = self._clock()
            self._readings.append((before, inside, self._clock()))

    def _converter(self, starts: Any, ends: Any) -> Callable[[Any], Any]:
        """Each mark began between our first two readings, and ended between the last two, which bounds the offset.

        The offset is taken at both ends of the cycle, since a framework's clock drifts against ours.
        """
        before, inside, after = np.array(self._readings).T
        least = np.maximum(before - starts, inside - ends).reshape(2, -1).max(axis=1)
        most = np.minimum(inside - starts, after - ends).reshape(2, -1).min(axis=1)
        first, last = (least + most) // 2
        anchors = starts[[_MARKS - 1, _MARKS]]
        return lambda times: times + first + np.rint(np.interp(times, anchors, [0, last - first])).astype(np.int64)


@contextlib.contextmanager
def _without_chatter() -> Iterator[None]:
    """Profilers announce themselves on descriptor 2, which a notebook shows. All else written there is passed on."""
    try:
        saved = os.dup(2)
    except OSError:
        yield
        return
    with tempfile.TemporaryFile() as heard:
        if sys.__stderr__:
            sys.__stderr__.flush()
        os.dup2(heard.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)
            heard.seek(0)
            if rest := _CHATTER.sub(b"", heard.read()):
                os.write(2, rest)
