"""The figure that stands for a trace in the history."""

from collections.abc import Iterator

from perflab.core.result import Result
from perflab.store.entries import PROFILED, Headline, finite


def trace_headlines(result: Result) -> Iterator[Headline]:
    """Every span costs time to record, and those of threads that overlap are all counted."""
    if "self_s" in result.frame:
        yield Headline("time in spans", "s", finite(result.frame["self_s"].sum()) or 0.0, verdict=PROFILED)
