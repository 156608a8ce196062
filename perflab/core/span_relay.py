"""Carrying the spans of a worker process to the trace that is recording in the user's."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from perflab.core.span import active_log, log_spans_to

if TYPE_CHECKING:
    from perflab.core.span_log import Logged


def spans_wanted() -> bool:
    """In the user's process, as a request goes out."""
    log = active_log()
    return log is not None and log.keeping


@contextlib.contextmanager
def collecting_spans(wanted: bool) -> Iterator["list[Logged]"]:
    """In the worker, around the request. The list is filled when the block ends, however it ends."""
    spans: list[Logged] = []
    if not wanted:
        yield spans
        return
    from perflab.core.span_log import SpanLog

    # The limit is applied, and what it drops is counted, where the spans arrive.
    log = SpanLog(room=1 << 62)
    log.keeping = True
    log_spans_to(log)
    try:
        yield spans
    finally:
        log_spans_to(None)
        spans += log.take(time.perf_counter_ns())


def adopt_spans(spans: "Sequence[Logged]") -> None:
    """In the user's process, as the reply comes in."""
    if log := active_log():
        log.adopt(spans)
