"""Telling a thread that waits from one that computes, and getting the sampler its turn beside them."""

import ctypes
import functools
import os
import platform
import struct
import sys
import threading
import time
from typing import Any

_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
_SLICE_NS = 100_000
_PR_SET_TIMERSLACK = 29
# Python hands over the GIL every 5 ms by default, so pure Python would be seen late and its time
# credited to whichever sleep or native call comes next.
_SWITCH_INTERVAL_S = 5e-5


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


class _QuickSwitching:
    """Samplers may overlap in any order. The last to end puts back what the first found."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    def begin(self) -> None:
        with self._lock:
            if not self._users:
                self._before = sys.getswitchinterval()
                sys.setswitchinterval(min(self._before, _SWITCH_INTERVAL_S))
            self._users += 1

    def end(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                # The interval is kept in whole microseconds, rounded down: half of one undoes the float error.
                sys.setswitchinterval(self._before + 5e-7)

    def abandon(self) -> None:
        """In a forked child, where the thread that held the lock may be gone."""
        self._lock = threading.Lock()
        self.end()


quick_switching = _QuickSwitching()


def ask_for_prompt_turns() -> None:
    """Ask Linux to run the calling thread briefly but soon. Older kernels and other systems ignore this."""
    if sys.platform != "linux":
        return
    # Linux may let a timer run 50 µs over. The wait for the GIL is one, and Python code would be seen that much late.
    libc().prctl(_PR_SET_TIMERSLACK, *map(ctypes.c_ulong, (1000, 0, 0, 0)))
    number = _SCHED_SETATTR.get(platform.machine())
    if number is None or struct.calcsize("P") != 8:
        return
    # struct sched_attr: size, policy, flags, nice, priority, runtime, deadline, period.
    attributes = struct.pack("IIQiIQQQ", 48, os.SCHED_OTHER, 0, os.nice(0), 0, _SLICE_NS, 0, 0)
    libc().syscall(ctypes.c_long(number), ctypes.c_long(0), attributes, ctypes.c_long(0))
