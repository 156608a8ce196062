"""The default profiler: a thread that looks at every other thread's stack every millisecond or few."""

import inspect
import random
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from types import FrameType

from perflab.core.errors import PerflabError
from perflab.profiling import tally
from perflab.profiling.activity import ThreadClock, ask_for_prompt_turns, quick_switching
from perflab.profiling.hiding import AWAITING, UNATTRIBUTED, is_hosts, is_kernels
from perflab.profiling.record import Node, Site, Spot, ThreadRecord, open_frames
from perflab.profiling.recorder import Recorder, Recording
from perflab.profiling.spots import Positions
from perflab.profiling.strata import ModelClock, Strata
from perflab.profiling.tasks import Tasks

# A sample holds up code that computes, and costs code that waits nothing. So the pause grows with the square of
# the share of computing. That is averaged over some 25 samples from 0, which gives brief code more of them.
_SHORTEST_PAUSE_S, _BUSY_PAUSE_S, _LONGEST_PAUSE_S = 1e-3, 8e-3, 0.02
_SMOOTHING = 1 / 25
# A sample stalls all of an engine's threads, and a model's time is known without it. So the pause also grows with the
# models' share of the whole run so far, but stays short beside that run.
_MODEL_PAUSE_S, _PAUSE_PER_AGE = 0.05, 0.4
# With deep stacks or many threads a sample is dear, and they are taken less often to match.
_PAUSE_PER_COST, _COSTS_KEPT = 20, 32
_LATE_AFTER_S = 5e-4
_UNSEEN_END_S = 5e-3
# The sampler itself keeps a thread from the GIL for less than this share of the time.
_LEAST_WAIT = 0.25
_IDLE_S, _IDLE_SHARE = 0.001, 0.001
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@dataclass(eq=False)
class _Watched:
    """`running` and `queued` are the latest readings of `clock`, and `ran` is the sum of what it ran.

    `node` is where the thread was last seen, and `working` where it was last seen to compute. `spots` and
    `working_spots` have the user's lines that were on those stacks.
    `steady` has, for a node, the seconds and the waiting between samples that both found the thread there.
    `doubtful` is the waiting given to `node` since `queued` was read.
    """

    record: ThreadRecord
    clock: ThreadClock
    elder: bool = False
    hidden: bool | None = None
    running: float = 0.0
    queued: float = 0.0
    ran: float = 0.0
    node: Node | None = None
    working: Node | None = None
    spots: list[tuple[Node, Spot]] = field(default_factory=list)
    working_spots: list[tuple[Node, Spot]] = field(default_factory=list)
    steady: dict[Node, list[float]] = field(default_factory=dict)
    doubtful: float = 0.0
    in_model: bool = False

    def waiting(self, elapsed: float, ran: float) -> float:
        """How much of the time since the last sample the thread neither ran nor stood in line for a core."""
        waiting = elapsed - ran
        if ran and (self.doubtful or waiting > _LEAST_WAIT * elapsed):
            queued = self.clock.queued()
            waiting, self.queued = waiting - max(0.0, queued - self.queued), queued
            # Linux adds up time in line only when it ends, so earlier samples may have taken it for waiting.
            if waiting < 0 and self.node:
                mistaken = min(-waiting, self.doubtful, self.node.waiting)
                self.node.waiting -= mistaken
                if steady := self.steady.get(self.node):
                    steady[1] = max(0.0, steady[1] - mistaken)
            self.doubtful = 0.0
        waiting = waiting if waiting > _LEAST_WAIT * abs(elapsed) else 0.0
        self.doubtful += waiting
        return waiting


class Sampler(Recorder):
    """Each sample carries the time since the one before, so a late sample loses no time."""

    def __init__(
        self,
        clock: Callable[[], float] = time.perf_counter,
        thread_clock: Callable[[int | None], ThreadClock] = ThreadClock,
    ) -> None:
        self._clock, self._thread_clock = clock, thread_clock
        self._threads: dict[object, _Watched] = {}
        self._tally, self._positions = tally.Tally(), Positions()
        self._samples = 0
        self._late = self._held = self._queued = self._cost = self._last_in_line = 0.0
        self._busy = self._computed = 0.0
        self._stopping = False
        # Released to cut the last pause short.
        self._ending = threading.Lock()
        self._ending.acquire()
        self._in_models: Callable[[], float] = lambda: 0.0
        self._strata: Strata | None = None
        self._thread = threading.Thread(target=self._watch, name="perflab sampler", daemon=True)

    def start(self) -> None:
        self._owner = threading.current_thread()
        # Stacks are cut at the frames that are open now; what lies above them is not under study.
        self._open = {id(frame): frame for frame in open_frames()}
        self._tasks = Tasks()
        for thread in threading.enumerate():
            elder = self._watched(thread, thread)
            elder.elder, elder.running, elder.queued = True, elder.clock.running(), elder.clock.queued()
        quick_switching.begin()
        self._began = self._due = self._seen = self._clock()
        try:
            self._thread.start()
        except BaseException as error:
            self._stopping = True
            quick_switching.end()
            if isinstance(error, RuntimeError):
                raise PerflabError(f"The sampler needs a thread: {error}. Use --mode calls.") from None
            raise

    def stop(self) -> Recording:
        self._stopping = True
        now = self._clock()
        try:
            self._ending.release()
            self._thread.join()
        finally:
            quick_switching.end()
            self._open.clear()
        owner = self._threads[self._owner]
        if now - self._due > _UNSEEN_END_S:
            # The code ended in a stretch that no sample saw. Its stack is gone, but its time must still show.
            tail = owner.record.enter(owner.record.root, sys._getframe())
            tail.own = tail.late = now - self._seen
            self._late += tail.late
            self._held += max(0.0, tail.late - self._last_in_line)
        elif now - self._seen > _UNSEEN_END_S and owner.node:
            self._credit(owner, owner.node, now - self._seen, 0.0, 0.0)
        self._hand_over()
        meta = {"gil_share_of_late": self._held / self._late if self._late else 0.0}
        return Recording(self._tally, samples=self._samples, waits=True, meta=meta)

    def heed_models(self, clock: ModelClock) -> None:
        self._in_models, self._strata = clock.share, Strata(clock)

    def abandon(self) -> None:
        quick_switching.abandon()

    def _watch(self) -> None:
        ask_for_prompt_turns()
        # Jitter keeps the samples from falling in step with a loop. The user's own generator is left alone.
        jitter = random.Random()
        costs = deque([0.0], maxlen=_COSTS_KEPT)
        while True:
            age = self._seen - self._began
            pause = pause_after(costs, self._busy, self._in_models(), age) * jitter.uniform(0.5, 1.5)
            self._due = self._seen + self._cost + pause
            self._ending.acquire(timeout=pause)
            if self._stopping:
                self._last_in_line = self._time_in_line()
                return
            began = time.thread_time()
            self._sample()
            # A thread that was kept from the GIL meanwhile was not waiting by its own doing.
            self._cost = time.thread_time() - began
            costs.append(self._cost)

    def _sample(self) -> None:
        frames = sys._current_frames()
        now = self._clock()
        elapsed, late = now - self._seen, now - self._due
        late = late if late > _LATE_AFTER_S else 0.0
        self._seen = now
        self._samples += 1
        del frames[threading.get_ident()]
        known = {thread.ident: thread for thread in threading.enumerate()}
        places = []
        for ident, frame in frames.items():
            thread = known.get(ident)
            # The system reuses the number of a thread that has ended, so the object is the better key.
            watched = self._threads.get(thread or ident) or self._watched(thread or ident, thread)
            if not watched.hidden and (node := self._place(watched, frame)):
                places.append((watched, node))
        # Reading a clock's file lets the other threads run, so it comes after all stacks are walked.
        starved = min(late, self._time_in_line()) if late else 0.0
        size, moved, self._computed = 0, False, 0.0
        for watched, node in places:
            moved |= self._credit(watched, node, elapsed, late, starved)
            size += watched.record.size
        self._busy += _SMOOTHING * (self._computed / (elapsed or 1) - self._busy)
        if late and moved:
            # A sample waits either for a core or for the GIL.
            self._late += late
            self._held += late - starved
        if size > tally.MOST_NODES or len(self._threads) > len(frames) + tally.MOST_THREADS:
            self._hand_over()
            alive = {self._owner, *known.values(), *frames}
            self._threads = {key: each for key, each in self._threads.items() if key in alive}

    def _watched(self, key: object, thread: threading.Thread | None) -> _Watched:
        name = thread.name if thread else f"Thread {key}"
        record = ThreadRecord(name, type(thread).__module__, owner=thread is self._owner)
        self._threads[key] = _Watched(record, self._thread_clock(thread.native_id if thread else None))
        return self._threads[key]

    def _place(self, watched: _Watched, innermost: FrameType) -> Node | None:
        """The node of the thread's stack or, if the stack came apart while it was read, of the one before."""
        stack = [innermost]
        while id(stack[-1]) not in self._open and (caller := stack[-1].f_back) is not None:
            stack.append(caller)
        record, outermost = watched.record, stack[-1]
        # A generator that has yielded or ended meanwhile has no caller, and would pass for the start of the user's
        # code. The coroutines that run that code are no such danger.
        apart = id(outermost) not in self._open and outermost.f_code.co_flags & _RESUMABLE
        if apart and not (record.owner and is_hosts(Site.of(outermost))):
            return watched.node or (record.root.child(UNATTRIBUTED) if record.owner else None)
        # An idle event loop stands in `select`, or on Windows one call below it.
        may_idle = record.owner and innermost.f_code.co_name in ("select", "_poll")
        idle, awaited = self._tasks.awaited(stack) if may_idle else (0, [])
        stack.reverse()
        if awaited:
            starts = [at for at, frame in enumerate(awaited) if id(frame) in self._open]
            stack = awaited[starts[-1] :] if starts else [*stack[:-idle], *awaited]
        node, watched.spots, watched.in_model = self._positions.descend(record, stack)
        node = node.child(AWAITING) if awaited else node
        if watched.hidden is None:
            watched.hidden = not record.owner and is_kernels(record)
        return node

    def _credit(self, watched: _Watched, node: Node, elapsed: float, late: float, starved: float) -> bool:
        """Give the time since the last sample to the node. Returns whether the thread ran at all."""
        whole, running = elapsed, watched.clock.running()
        ran, watched.running = max(0.0, running - watched.running), running
        watched.ran += ran
        waiting = watched.waiting(elapsed - self._cost if ran else elapsed, ran)
        self._computed = max(self._computed, elapsed - waiting)
        if starved > _LATE_AFTER_S and watched.working and node.waiting > node.own / 2:
            # A starved sampler gets a core when the code lets go of one, and so finds it waiting far too often.
            work = min(ran, elapsed - waiting)
            watched.working.own += work
            watched.working.late += min(work, late)
            for caller, spot in watched.working_spots:
                caller.add_spot(spot, work)
            elapsed, late = elapsed - work, max(0.0, late - work)
        for caller, spot in watched.spots:
            caller.add_spot(spot, elapsed)
        node.own += elapsed
        node.waiting += waiting
        if ran:  # A late sample misses nothing of a thread that stood still.
            node.late += late
        if node is watched.node:
            steady = watched.steady.setdefault(node, [0.0, 0.0])
            steady[0] += elapsed
            steady[1] += waiting
        if self._strata and watched.record.owner:
            self._strata.correct(node, watched.spots, watched.in_model, whole)
        watched.node = node
        if node.waiting < node.own / 2:
            watched.working, watched.working_spots = node, watched.spots
        return ran > 0

    def _time_in_line(self) -> float:
        """How long the sampler has stood in line for a core since it was last late."""
        before, self._queued = self._queued, self._thread_clock(self._thread.native_id).queued()
        return max(0.0, self._queued - before)

    def _hand_over(self) -> None:
        if self._strata:
            self._strata.settle()
        for watched in self._threads.values():
            record = watched.record
            idle = watched.ran <= max(_IDLE_S, _IDLE_SHARE * (self._seen - self._began)) or sys.platform != "linux"
            if watched.elder and idle and not (record.owner or record.label) and record.stood_still():
                continue
            for node, (seconds, waiting) in watched.steady.items():
                # The first sample after a sleep carries the end of that sleep. Later ones are to be believed.
                if seconds > node.own / 4:
                    node.waiting = node.own * waiting / seconds
            self._take(record)
            record.clear()
            watched.steady.clear()
            watched.node = watched.working = None
            watched.spots = []

    def _take(self, record: ThreadRecord) -> None:
        self._tally.add_users_part(record)


def pause_after(costs: Iterable[float], busy: float, in_models: float = 0.0, age: float = 0.0) -> float:
    """The least of many costs counts. A pause that followed the code from moment to moment would bias the shares."""
    usual = min(max(_SHORTEST_PAUSE_S, _BUSY_PAUSE_S * busy**2, _PAUSE_PER_COST * min(costs)), _LONGEST_PAUSE_S)
    return max(usual, min(_MODEL_PAUSE_S * in_models**2, _PAUSE_PER_AGE * age))
