"""The default profiler: a thread that looks at every other thread's stack about once a millisecond."""

import random
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from types import FrameType

from perflab.core.machine import cpu_by_thread
from perflab.profiling.record import Node, Recording, ThreadRecord, open_frames
from perflab.profiling.scheduling import ask_for_short_slices

INTERVAL_S = 1e-3
# Python hands over the GIL every 5 ms by default, so pure Python would be seen late and its time
# credited to whichever sleep or native call comes next.
_SWITCH_INTERVAL_S = 5e-5
_LATE_AFTER_S = 5e-3
# With deep stacks or many threads a sample is dear, and they are taken less often to match.
_PAUSE_PER_COST = 20
_LONGEST_PAUSE_S = 0.02


class Sampler:
    """Each sample carries the time since the one before, so a late sample loses no time."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self._clock = clock
        self._threads: dict[object, ThreadRecord] = {}
        self._samples = 0
        self._stopping = False
        self._due = self._seen = 0.0
        self._thread = threading.Thread(target=self._watch, name="perflab sampler", daemon=True)

    def start(self) -> None:
        self._owner = threading.get_ident()
        # Stacks are cut at the frames that are open now; what lies above them is not under study.
        self._open = {id(frame): frame for frame in open_frames()}
        self._cpu_before = cpu_by_thread()
        self._elders = set(threading.enumerate())
        self._switch_interval = sys.getswitchinterval()
        sys.setswitchinterval(min(self._switch_interval, _SWITCH_INTERVAL_S))
        self._due = self._seen = self._clock()
        self._thread.start()

    def stop(self) -> Recording:
        self._stopping = True
        now = self._clock()
        try:
            self._thread.join()
        finally:
            # The interval is kept in whole microseconds, rounded down: half of one undoes the float error.
            sys.setswitchinterval(self._switch_interval + 5e-7)
            self._open.clear()
        if now - self._due > _LATE_AFTER_S:
            # The code ended in a stretch that no sample saw. Its stack is gone, but its time must still show.
            tail = self._record(self._owner, threading.current_thread()).root.enter(sys._getframe())
            tail.self_s += now - self._seen
            tail.late_s += now - self._seen
        cpu = cpu_by_thread()
        idle = {
            thread
            for thread in self._elders
            if thread in self._threads
            and cpu.get(thread.native_id) == self._cpu_before.get(thread.native_id)
            and _never_moved(self._threads[thread])
        }
        return Recording([each for key, each in self._threads.items() if key not in idle], self._samples)

    def _watch(self) -> None:
        ask_for_short_slices()
        # Jitter keeps the samples from falling in step with a loop. The user's own generator is left alone.
        jitter = random.Random()
        costs = deque([0.0], maxlen=3)
        while True:
            pause = pause_after(costs) * jitter.uniform(0.5, 1.5)
            self._due = self._clock() + pause
            time.sleep(pause)
            if self._stopping:
                return
            began = time.thread_time()
            self._sample()
            costs.append(time.thread_time() - began)

    def _sample(self) -> None:
        frames = sys._current_frames()
        now = self._clock()
        elapsed, late = now - self._seen, now - self._due
        self._seen = now
        self._samples += 1
        del frames[threading.get_ident()]
        known = {thread.ident: thread for thread in threading.enumerate()}
        for ident, frame in frames.items():
            node = self._descend(self._record(ident, known.get(ident)).root, frame)
            node.self_s += elapsed
            if late > _LATE_AFTER_S:
                node.late_s += late

    def _record(self, ident: int, thread: threading.Thread | None) -> ThreadRecord:
        # The system reuses the number of a thread that has ended, so the object is the better key.
        key = thread or ident
        if key not in self._threads:
            name = thread.name if thread else f"Thread {ident}"
            self._threads[key] = ThreadRecord(name, type(thread).__module__, owner=ident == self._owner)
        return self._threads[key]

    def _descend(self, node: Node, innermost: FrameType) -> Node:
        stack = [innermost]
        while id(stack[-1]) not in self._open and (caller := stack[-1].f_back) is not None:
            stack.append(caller)
        for frame in reversed(stack):
            node = node.enter(frame)
        return node


def pause_after(costs: Iterable[float]) -> float:
    """The least of the recent costs counts, since any one sample may have set off the garbage collector."""
    return min(max(INTERVAL_S, _PAUSE_PER_COST * min(costs)), _LONGEST_PAUSE_S)


def _never_moved(thread: ThreadRecord) -> bool:
    node = thread.root
    while len(node.children) == 1 and not node.self_s:
        (node,) = node.children.values()
    return not node.children and not thread.owner
