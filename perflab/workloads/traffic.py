"""Requests as a service gets them: a mix of inputs, several at a time, or on a schedule of their own."""

import contextlib
import itertools
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from perflab.core.errors import PerflabError
from perflab.engines.server import WorkerServer
from perflab.timing.turns import Sync, Timing, synchroniser, warm_again
from perflab.workloads.inputs.shapes import shapes_of
from perflab.workloads.workload import Workload

# The second is several times Python's switch interval, so that clients which share the GIL all get their turns.
_TURN_S, _CONCURRENT_TURN_S, _SCHEDULED_TURN_S = 0.02, 0.04, 0.2
_MOST_REQUESTS = 2000
Call = Callable[[], object]


class Requests(NamedTuple):
    """One turn's. With no `feeds`, all are the worker's own input.

    `gaps` are the seconds between arrivals; with none, each request follows an answer. `backlog` has the seconds
    of work that each server still had at the last arrival of the turn before, so that a queue outlasts a turn.
    `rehearsed` are the places of those to run once beforehand: an earlier worker has paid for their shapes.
    """

    total: int
    samples: Sequence[int] = ()
    feeds: Sequence[Mapping[str, Any]] = ()
    gaps: Sequence[float] = ()
    backlog: Sequence[float] = ()
    rehearsed: Sequence[int] = ()


class Traffic:
    """In the user's process. In a process run, every variant's nth turn has the same requests.

    They go through the `order` of the samples again and again, and `read` gives one by its number.
    A service pays once for a new shape, and so does a race, however many workers it goes through.
    """

    def __init__(
        self, concurrency: int, rate: float | None, order: Sequence[int], read: Callable[[int], Mapping[str, Any]]
    ) -> None:
        self._concurrency, self._rate, self._read = concurrency, rate, read
        self._next, self._random = itertools.cycle(order), random.Random()
        self._turns: list[Requests] = []
        self._taken = Counter[str]()
        self._backlogs: dict[str, Sequence[float]] = {}
        self._served, self._serving_s = 0, 0.0
        self._earlier_shapes, self._shapes = set[object](), set[object]()

    def begin_process_run(self) -> None:
        self._turns, self._taken = [], Counter()
        self._earlier_shapes, self._shapes = self._earlier_shapes | self._shapes, set()

    def requests(self, variant: str, inputs: Collection[str]) -> Requests:
        """`inputs` are those that it takes, as a converter may drop one that is never read."""
        if self._taken[variant] == len(self._turns):
            count = self._count()
            gaps = [self._random.expovariate(self._rate) for _ in range(count)] if self._rate else []
            numbers = list(itertools.islice(self._next, count))
            self._turns.append(Requests(count, numbers, gaps=gaps, rehearsed=list(self._rehearsed(numbers))))
        turn = self._turns[self._taken[variant]]
        self._taken[variant] += 1
        feeds = [{name: each for name, each in self._read(n).items() if name in inputs} for n in turn.samples]
        return turn._replace(feeds=feeds, backlog=self._backlogs.get(variant, ()))

    def served(self, variant: str, timing: Timing) -> None:
        self._backlogs[variant] = timing.backlog
        self._served += len(timing.times)
        self._serving_s += sum(timing.times) - sum(timing.waits)

    def _rehearsed(self, numbers: Sequence[int]) -> Iterator[int]:
        for place, number in enumerate(numbers):
            shapes = tuple(shapes_of(self._read(number)).items())
            if shapes in self._earlier_shapes and shapes not in self._shapes:
                yield place
            self._shapes.add(shapes)

    def _count(self) -> int:
        clients = self._concurrency
        fewest = 2 * clients if clients > 1 else 1
        if not self._serving_s:
            return fewest
        each_s = max(self._serving_s / self._served / clients, 1 / self._rate if self._rate else 0)
        turn_s = _SCHEDULED_TURN_S if self._rate else _CONCURRENT_TURN_S if clients > 1 else _TURN_S
        # Each client gets as many as the others.
        return max(fewest, min(round(turn_s / each_s), _MOST_REQUESTS) // clients * clients)


class Service(Workload):
    """Serves `Requests`, each once. It warms up on `feed` alone, so a sample's new shape costs what it would."""

    def __init__(self, feed: Mapping[str, Any], sync: Sync | None = None, concurrency: int = 1) -> None:
        self._feed, self._sync, self._concurrency = feed, sync, concurrency

    def start(self, server: WorkerServer) -> float:
        self._wait, self._sessions = synchroniser(self._sync), [server.session]
        self._own = [server.session.bind(self._feed)]
        self._wait()
        first_s = self._call_s = self._timed(self._own[0])
        for _ in range(self._concurrency - 1):
            self._sessions.append(server.another_session())
            self._own.append(self._sessions[-1].bind(self._feed))
            self._own[-1]()
        self._servers, self._is_warm = Servers(self._own, synchroniser(self._sync)), False
        return first_s

    def turn(self, case: Requests, rewarm: bool) -> list[Timing]:
        calls = self._bound(case)
        for own, place in itertools.product({id(each): each for each in calls}.values(), case.rehearsed):
            # A failure is reported by the timed call, with its sample.
            with contextlib.suppress(PerflabError):
                own[place]()
        if rewarm or not self._is_warm:
            self._is_warm = True
            warm_again(lambda: self._timed(self._own[0]), self._call_s)
        return [self._servers.serve(case, calls)]

    def _timed(self, call: Call) -> float:
        began = time.perf_counter()
        call()
        self._wait()
        self._call_s = time.perf_counter() - began
        return self._call_s

    def _bound(self, requests: Requests) -> list[list[Call]]:
        """For each server, the call of each request."""
        if not requests.feeds:
            return [[own] * requests.total for own in self._own]
        distinct = {id(each): each for each in self._sessions}
        bound = {key: list(map(session.bind, requests.feeds)) for key, session in distinct.items()}
        return [bound[id(each)] for each in self._sessions]


class Servers:
    """A thread for each of the `fillers`: calls that keep the load full while the others finish, and don't count."""

    def __init__(
        self,
        fillers: Sequence[Call],
        wait: Sync,
        clock: Callable[[], float] = time.perf_counter,
        sleep: Callable[[float], object] = time.sleep,
    ) -> None:
        self._fillers, self._wait, self._clock, self._sleep = fillers, wait, clock, sleep
        self._pool, self._lock = ThreadPoolExecutor(len(fillers)), threading.Lock()

    def serve(self, requests: Requests, calls: Sequence[Sequence[Call]]) -> Timing:
        count, servers = requests.total, len(self._fillers)
        self._requests, self._times, self._waits = requests, [0.0] * count, [0.0] * count
        self._owing, self._fillings, self._queue = servers, 0, iter(range(count))
        backlog = requests.backlog or [0.0] * servers
        cpu, self._began = time.process_time(), self._clock()
        # The time between turns is cut out of the schedule.
        origin = self._began - min(backlog)
        self._arrivals = list(itertools.accumulate(requests.gaps, initial=origin))[1:]
        self._free = [origin + each for each in backlog]
        work = self._on_schedule if requests.gaps else self._in_a_loop
        others = [self._pool.submit(work, server, calls[server]) for server in range(1, servers)]
        work(0, calls[0])
        for each in others:
            each.result()
        timing = Timing(self._times, (time.process_time() - cpu) / (count + self._fillings), samples=requests.samples)
        if not requests.gaps:
            return timing
        return timing._replace(waits=self._waits, backlog=[max(0.0, each - self._arrivals[-1]) for each in self._free])

    def _in_a_loop(self, server: int, calls: Sequence[Call]) -> None:
        """A client's times follow each other with no gap, so the throughput is the clients over the mean time."""
        last = self._began
        try:
            for number in range(server, len(calls), len(self._fillers)):
                now = self._answer(number, calls)
                self._times[number], last = now - last, now
        finally:
            with self._lock:
                self._owing -= 1
        while self._owing:
            self._fillers[server]()
            self._wait()
            self._fillings += 1

    def _on_schedule(self, server: int, calls: Sequence[Call]) -> None:
        """A request's time runs from when it was due, however late it was taken up."""
        self._sleep_until(self._free[server])
        for number in self._queue:
            began = self._sleep_until(due := self._arrivals[number])
            self._free[server] = self._answer(number, calls)
            self._times[number], self._waits[number] = self._free[server] - due, began - due

    def _sleep_until(self, moment: float) -> float:
        while (now := self._clock()) < moment:
            self._sleep(moment - now)
        return now

    def _answer(self, number: int, calls: Sequence[Call]) -> float:
        try:
            calls[number]()
        except PerflabError as error:
            samples = self._requests.samples
            raise PerflabError(f"On samples[{samples[number]}], {error}" if samples else str(error)) from None
        self._wait()
        return self._clock()
