"""Setting up everything that watches a conversion, be it perflab's or the user's own code."""

import contextlib
import time
from collections.abc import Callable, Iterator

from perflab.conversion.lines import watch_lines
from perflab.conversion.probe import Probe
from perflab.conversion.routes import converters
from perflab.conversion.scratch import scratch_folder
from perflab.conversion.stages import StageLog


@contextlib.contextmanager
def watching(
    scratch: object = None, lines: bool = False, clock: Callable[[], float] = time.perf_counter
) -> Iterator[Probe]:
    """The probe is complete once the block has ended, however it ended."""
    installed = converters()
    with contextlib.ExitStack() as stack:
        probe = Probe(stack.enter_context(scratch_folder(scratch)), StageLog(clock))
        stack.enter_context(probe.hooked())
        for converter in installed:
            stack.enter_context(converter.watch(probe))
        if lines:
            probe.tables["lines"] = stack.enter_context(watch_lines(probe.log))
        stack.callback(probe.log.close)
        yield probe
