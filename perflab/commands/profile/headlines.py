"""The figure that stands for a profile in the history."""

from collections.abc import Iterator

from perflab.core.result import Result
from perflab.store.entries import PROFILED, Headline, finite


def profile_headlines(result: Result) -> Iterator[Headline]:
    """Only sampling leaves the code's time as it is. The functions' times add up to more where threads overlap."""
    if "self_s" in result.frame:
        seconds = finite(result.meta.get("wall_s")) or finite(result.frame["self_s"].sum()) or 0.0
        is_sampled = result.meta.get("options", {}).get("mode") == "sample"
        yield Headline("total time", "s", seconds, verdict="" if is_sampled else PROFILED)
