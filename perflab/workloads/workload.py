"""Concurrent requests: a thread for each client, which sends its next request when the last is answered."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

# Several times Python's switch interval, so that clients which share the GIL all get their turns.
_TURN_S = 0.04
_FEWEST_CALLS = 2


class LoadGenerator:
    def __init__(self, calls: Sequence[Callable[[], object]], wait: Callable[[], object]) -> None:
        self._calls, self._wait = calls, wait
        self._pool = ThreadPoolExecutor(len(calls))
        self.turn()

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
            while len(times) < _FEWEST_CALLS or last - began < _TURN_S:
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
