"""Getting the sampler a turn on the CPU while native threads fill every core."""

import ctypes
import os
import platform
import struct
import sys

_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
_SLICE_NS = 100_000


def ask_for_short_slices() -> None:
    """Ask Linux to run the calling thread briefly but soon. Older kernels and other systems ignore this."""
    number = _SCHED_SETATTR.get(platform.machine())
    if sys.platform != "linux" or number is None or struct.calcsize("P") != 8:
        return
    # struct sched_attr: size, policy, flags, nice, priority, runtime, deadline, period.
    attributes = struct.pack("IIQiIQQQ", 48, os.SCHED_OTHER, 0, os.nice(0), 0, _SLICE_NS, 0, 0)
    ctypes.CDLL(None).syscall(ctypes.c_long(number), ctypes.c_long(0), attributes, ctypes.c_long(0))
