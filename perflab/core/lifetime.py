"""Tying a process that perflab starts to the life of the user's."""

import contextlib
import ctypes
import os
import signal
import sys
import threading

_PR_SET_PDEATHSIG = 1


def die_with(parent: int) -> None:
    """A suspended or hung process never sees its pipe close, so Linux is asked to kill it with its parent.

    It also offers itself as the first to be killed when memory runs out, which spares the kernel.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:
            os._exit(1)
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "wb") as file:
            file.write(b"1000")
    else:
        threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()


def _exit_after(parent: int) -> None:
    # A worker in another environment may lack psutil, and then ends when its pipe closes.
    with contextlib.suppress(ImportError):
        import psutil

        psutil.Process(parent).wait()
        os._exit(1)
