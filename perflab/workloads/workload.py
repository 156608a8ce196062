"""What a worker does in a timed turn."""

import abc
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from perflab.engines.server import WorkerServer
from perflab.timing.turns import CALL, Sync, Timing, synchroniser, warm_again
from perflab.workers.serving import resident, settle

# Several times Python's switch interval, so that clients which share the GIL all get their turns.
_LOADED_TURN_S = 0.04
_FEWEST_CALLS = 2
# Short turns keep the two sides of a pair close in time, and make many pairs.
_TURN_S = 0.01
_MOST_CALLS_A_TURN = 500


class Workload(abc.ABC):
    """It is made in the user's process, and sent to each worker that has loaded a variant.

    Its `cases` are the things that are timed, such as samples. Each round has one, so rivals are paired on it.
    A race's verdicts rest on the timings of the main `phase`, and those of any other are kept beside them.
    """

    cases: int = 1
    phase: str = CALL

    @abc.abstractmethod
    def start(self, server: WorkerServer) -> float:
        """Get ready on the server's loaded model, and give the seconds of a first call."""

    @abc.abstractmethod
    def turn(self, case: int, rewarm: bool) -> list[Timing]:
        """Work on one case for some milliseconds, and give a timing for each phase."""


def start_workload(workload: Workload) -> float:
    return settle(workload).start(resident(WorkerServer))


class Calls(Workload):
    """Plain calls of the model, with a case for each of the `feeds`, and `concurrency` requests under way at a time."""

    def __init__(self, feeds: Sequence[Mapping[str, Any]], sync: Sync | None = None, concurrency: int = 1) -> None:
        self.cases, self._feeds, self._sync, self._concurrency = len(feeds), feeds, sync, concurrency

    def start(self, server: WorkerServer) -> float:
        self._runs = [server.session.bind(feed) for feed in self._feeds]
        self._wait, self._warmed = synchroniser(self._sync), set[int]()
        self._wait()
        first_s = self._call_s = self._call(self._runs[0])
        sessions = [server.another_session() for _ in range(self._concurrency - 1)]
        self._loads = [
            LoadGenerator([run, *(each.bind(feed) for each in sessions)], synchroniser(self._sync))
            for run, feed in zip(self._runs, self._feeds, strict=True)
            if sessions
        ]
        for load in self._loads:
            load.turn()
        return first_s

    def turn(self, case: int, rewarm: bool) -> list[Timing]:
        if self._loads:
            return [Timing(*self._loads[case].turn(), case)]
        run, times = self._runs[case], list[float]()
        # An engine may lay out its memory in the second call, which would weigh on a short process run.
        if rewarm or case not in self._warmed:
            self._warmed.add(case)
            warm_again(lambda: self._call(run), self._call_s)
        self._wait()
        spent, cpu = 0.0, time.process_time()
        while spent < _TURN_S and len(times) < _MOST_CALLS_A_TURN:
            self._call_s = self._call(run)
            times.append(self._call_s)
            spent += self._call_s
        return [Timing(times, (time.process_time() - cpu) / len(times), case)]

    def _call(self, run: Callable[[], object]) -> float:
        began = time.perf_counter()
        run()
        self._wait()
        return time.perf_counter() - began


class LoadGenerator:
    """Concurrent requests: a thread for each client, which sends its next request when the last is answered."""

    def __init__(self, calls: Sequence[Callable[[], object]], wait: Callable[[], object]) -> None:
        self._calls, self._wait = calls, wait
        self._pool = ThreadPoolExecutor(len(calls))

    def turn(self) -> tuple[list[float], float]:
        """The seconds of each request, and the CPU seconds a request.

        A client's times follow each other with no gap, and every client goes on until all have enough. So the load is
        full throughout, and the throughput is the number of clients over the mean time.
        """
        self._owing, self._lock = len(self._calls), threading.Lock()
        cpu, began = time.process_time(), time.perf_counter()
        clients = [self._pool.submit(self._client, call, began) for call in self._calls]
        done = [client.result() for client in clients]
        requests = sum(count for _, count in done)
        return [seconds for times, _ in done for seconds in times], (time.process_time() - cpu) / requests

    def _client(self, call: Callable[[], object], began: float) -> tuple[list[float], int]:
        times: list[float] = []
        last, more = began, 0
        try:
            while len(times) < _FEWEST_CALLS or last - began < _LOADED_TURN_S:
                call()
                self._wait()
                now = time.perf_counter()
                times.append(now - last)
                last = now
        finally:
            with self._lock:
                self._owing -= 1
        while self._owing:
            call()
            self._wait()
            more += 1
        return times, len(times) + more
