"""The exact profiler: a hook on every call and return. It is slow, and sees the briefest cell."""

import dis
import inspect
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from perflab.core.errors import PerflabError
from perflab.profiling.record import Node, Recording, Site, ThreadRecord, open_frames

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_RESUME = dis.opmap["RESUME"]


class CallCounter:
    """Follows the thread that starts it, and the threads that are started meanwhile.

    cProfile is no use here: from Python 3.12 on it mixes a kernel's own threads into the cell's stack.
    """

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self._clock = clock
        self._threads: list[ThreadRecord] = []
        self._stopping = False

    def start(self) -> None:
        if sys.getprofile() is not None:
            raise PerflabError("Another profiler is active in this thread. Stop it, or use --mode sample.")
        self._thread_hook = threading.getprofile()
        threading.setprofile(self._adopt_thread)
        sys.setprofile(self._hook(open_frames(), owner=True))

    def stop(self) -> Recording:
        sys.setprofile(None)
        self._stopping = True
        threading.setprofile(self._thread_hook)
        roots = self._threads[0].root.children
        for key in [key for key, node in roots.items() if not node.self_s and not node.children]:
            del roots[key]
        return Recording(list(self._threads))

    def _adopt_thread(self, frame: FrameType, event: str, argument: Any) -> None:
        sys.setprofile(self._hook([frame], owner=False))

    def _hook(self, frames: list[FrameType], owner: bool) -> Callable[[FrameType, str, Any], None]:
        thread = threading.current_thread()
        record = ThreadRecord(thread.name, type(thread).__module__, owner)
        self._threads.append(record)
        # As in the sampler, each frame that is already open is a root of its own.
        stack = [record.root, *(record.root.enter(frame) for frame in reversed(frames))]
        clock = self._clock
        seen = clock()

        def hook(frame: FrameType, event: str, argument: Any) -> None:
            nonlocal seen
            elapsed = clock() - seen
            if self._stopping:
                return sys.setprofile(None)
            stack[-1].self_s += elapsed
            if event == "call":
                stack.append(stack[-1].enter(frame))
                stack[-1].calls += not _resumes(frame)
            elif event == "c_call":
                stack.append(_enter_builtin(stack[-1], argument))
                stack[-1].calls += 1
            elif len(stack) > 1 and (event == "return" or stack[-1].site.code is None):
                stack.pop()
            # The clock is read again so that the hook's own time counts for nobody.
            seen = clock()

        return hook


def _enter_builtin(caller: Node, function: Any) -> Node:
    key = function.__qualname__
    return caller.children.get(key) or caller.child(key, Site(function.__name__, function.__module__ or ""))


def _resumes(frame: FrameType) -> bool:
    """Whether a generator or coroutine is being continued, which Python reports as one more call."""
    code = frame.f_code
    if not code.co_flags & _RESUMABLE:
        return False
    operation, argument = code.co_code[frame.f_lasti : frame.f_lasti + 2]
    return operation != _RESUME or bool(argument & 3)
