"""Telling a thread that waits from one that computes, without letting go of the GIL."""

import ctypes
import functools
import os
import sys
import time
from typing import Any


class ThreadClock:
    """Seconds so far. Only Linux times another thread cheaply; elsewhere the whole process stands in for it."""

    def __init__(self, native_id: int | None) -> None:
        self._id = native_id if sys.platform == "linux" else None

    def running(self) -> float:
        if self._id is None:
            return time.process_time()
        try:
            # Linux's number for a thread's CPU clock. pthread_getcpuclockid may crash on a thread that has ended.
            return time.clock_gettime(~self._id << 3 | 6)
        except OSError:
            return 0.0

    def queued(self) -> float:
        """Ready to run, but with no core free. That is a busy machine's doing, and no waiting of the code's."""
        if self._id is None:
            return 0.0
        library, buffer = libc(), ctypes.create_string_buffer(96)
        descriptor = library.open(b"/proc/self/task/%d/schedstat" % self._id, os.O_RDONLY | os.O_CLOEXEC)
        if descriptor < 0:
            return 0.0
        library.read(descriptor, buffer, ctypes.c_size_t(95))
        library.close(descriptor)
        fields = buffer.value.split()
        return int(fields[1]) / 1e9 if len(fields) > 1 else 0.0


@functools.cache
def libc() -> Any:
    # Python's own file functions let other threads run, which would then move on in the middle of a sample.
    return ctypes.PyDLL(None)
