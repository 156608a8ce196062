"""The exact profiler: a hook on every call and return. It is slow, and sees the briefest cell."""

import inspect
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from perflab.core.errors import PerflabError
from perflab.profiling import tally
from perflab.profiling.activity import ThreadClock
from perflab.profiling.hiding import is_kernels
from perflab.profiling.memory import is_tracking
from perflab.profiling.record import RESUME, Node, Site, ThreadRecord, frames_from, open_frames
from perflab.profiling.recorder import Recorder, Recording

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_NOTABLE_WORK_S = 5e-3


class CallCounter(Recorder):
    """Follows the thread that starts it, and the threads that are started meanwhile.

    cProfile is no use here: from Python 3.12 on it mixes a kernel's own threads into the cell's stack.
    """

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self._clock = clock
        self._threads: dict[threading.Thread, ThreadRecord] = {}
        self._tally = tally.Tally()
        self._lock = threading.Lock()
        self._stopping = False

    def start(self) -> None:
        if sys.getprofile() is not None or is_tracking():
            raise PerflabError("Another profiler is active in this thread. Stop it, or use --mode sample.")
        self._owner = threading.current_thread()
        self._elders = {each: ThreadClock(each.native_id).running() for each in threading.enumerate()}
        self._thread_hook = threading.getprofile()
        self._own_hook = self._hook(open_frames(), owner=True)
        threading.setprofile(self._adopt_thread)
        sys.setprofile(self._own_hook)

    def stop(self) -> Recording:
        defers_interrupts = sys.getprofile() is self._own_hook
        if defers_interrupts:
            sys.setprofile(None)
        threading.setprofile(self._thread_hook)
        with self._lock:
            self._stopping = True
            for record in self._threads.values():
                self._hand_over(record)
        caveats = [] if defers_interrupts else [_BROKEN_OFF]
        if missed := self._busy_elders():
            caveats.append(
                f"Calls in {', '.join(map(repr, missed[:3]))} are not counted: only threads that start during the "
                "profile are followed. Start them inside it, or use --mode sample, which sees every thread."
            )
        return Recording(self._tally, counted=True, caveats=caveats)

    def abandon(self) -> None:
        self._stopping = True
        sys.setprofile(None)
        threading.setprofile(self._thread_hook)

    def _adopt_thread(self, frame: FrameType, event: str, argument: Any) -> None:
        sys.setprofile(self._hook([frame], owner=False))

    def _hook(self, frames: list[FrameType], owner: bool) -> Callable[[FrameType, str, Any], None]:
        thread = threading.current_thread()
        record = ThreadRecord(thread.name, type(thread).__module__, owner)
        with self._lock:
            if len(self._threads) > tally.MOST_THREADS and not self._stopping:
                for ended in self._threads.keys() - threading.enumerate():
                    self._hand_over(self._threads.pop(ended))
            self._threads[thread] = record
        # As in the sampler, each frame that is already open is a root of its own.
        stack = [record.root, *(record.enter(record.root, frame) for frame in reversed(frames))]
        clock, most = self._clock, tally.MOST_NODES
        seen = clock()

        def hook(frame: FrameType, event: str, argument: Any) -> None:
            nonlocal seen
            elapsed = clock() - seen
            if self._stopping:
                return sys.setprofile(None)
            node = stack[-1]
            node.own += elapsed
            if event == "call":
                code = frame.f_code
                node = node.children.get(id(code)) or record.enter(node, frame)
                node.count += not (code.co_flags & _RESUMABLE and _resumes(frame))
                stack.append(node)
                if record.size > most:
                    self._start_afresh(record, stack)
            elif event == "c_call":
                key = (argument.__qualname__, argument.__module__)
                node = node.children.get(key) or _enter_builtin(record, node, key, argument)
                node.count += 1
                stack.append(node)
            elif len(stack) > 1 and (event == "return" or node.code is None):
                stack.pop()
            # The clock is read again so that the hook's own time counts for nobody.
            seen = clock()

        return hook

    def _start_afresh(self, record: ThreadRecord, stack: list[Node]) -> None:
        """Hand over the tree, and go on with one that holds only the calls that are open."""
        roots = set(record.root.children.values())
        with self._lock:
            if not self._stopping:
                self._hand_over(record)
        stack[0] = record.root
        for depth, old in enumerate(stack[1:], 1):
            caller = record.root if old in roots else stack[depth - 1]
            key = id(old.code) if old.code else old.site
            stack[depth] = caller.children.setdefault(key, Node(old.site, old.code))

    def _hand_over(self, record: ThreadRecord) -> None:
        roots = record.root.children
        for key in [key for key, node in list(roots.items()) if not (node.own or node.children or node.count)]:
            del roots[key]
        self._tally.add_users_part(record)
        record.clear()

    def _busy_elders(self) -> list[str]:
        names, frames = [], sys._current_frames()
        for thread, before in self._elders.items() if sys.platform == "linux" else ():
            if thread is not self._owner and ThreadClock(thread.native_id).running() - before > _NOTABLE_WORK_S:
                record = ThreadRecord(thread.name, type(thread).__module__)
                node = record.root
                for frame in reversed(frames_from(frames.get(thread.ident or 0))):
                    node = record.enter(node, frame)
                if not is_kernels(record):
                    names.append(thread.name)
        return names


_BROKEN_OFF = (
    "Counting ended early, so later calls are missing: another profiler took over, or an interrupt or "
    "Python's recursion limit was met inside the hook."
)


def _enter_builtin(record: ThreadRecord, caller: Node, key: object, function: Any) -> Node:
    module = function.__module__
    if not module:
        # A method belongs to the class that defines it, which may not be its object's own.
        owner = function.__self__
        classes = (owner if isinstance(owner, type) else type(owner)).__mro__
        home = next((each for each in classes if function.__name__ in vars(each)), object)
        module = "" if home.__module__ == "builtins" else home.__module__
    record.size += 1
    node = caller.children[key] = Node(Site.built_in(function.__name__, str(module), function.__qualname__))
    return node


def _resumes(frame: FrameType) -> bool:
    """Whether a generator or coroutine is being continued, which Python reports as one more call."""
    operation, argument = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    return operation != RESUME or bool(argument & 3)
