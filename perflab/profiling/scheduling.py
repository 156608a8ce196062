"""Getting the sampler its turn: at the GIL, and on a core while native threads fill them all."""

import ctypes
import os
import platform
import struct
import sys
import threading

from perflab.profiling.activity import libc

_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
_SLICE_NS = 100_000
_PR_SET_TIMERSLACK = 29
# Python hands over the GIL every 5 ms by default, so pure Python would be seen late and its time
# credited to whichever sleep or native call comes next.
_SWITCH_INTERVAL_S = 5e-5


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
