"""What a worker does in a timed turn."""

import abc
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from perflab.engines.server import WorkerServer
from perflab.timing.turns import CALL, Sync, Timing, synchroniser, warm_again
from perflab.workers.serving import resident, settle

# Short turns keep the two sides of a pair close in time, and make many pairs.
_TURN_S = 0.01
_MOST_CALLS_A_TURN = 500


class Workload(abc.ABC):
    """It is made in the user's process, and sent to each worker that has loaded a variant.

    Its `cases` are the things that are timed, such as prompts. Each round has one, so rivals are paired on it.
    A race's verdicts rest on the timings of the main `phase`, and those of any other are kept beside them.
    """

    cases: int = 1
    phase: str = CALL

    @abc.abstractmethod
    def start(self, server: WorkerServer) -> float:
        """Get ready on the server's loaded model, and give the seconds of a first call."""

    @abc.abstractmethod
    def turn(self, case: Any, rewarm: bool) -> list[Timing]:
        """Work on one case for some milliseconds, and give a timing for each phase.

        It is the case's number or, in a race that has `Traffic`, the requests that this deals.
        """


def start_workload(workload: Workload) -> float:
    return settle(workload).start(resident(WorkerServer))


class Calls(Workload):
    """Plain calls of the model, one after another, with a case for each of the `feeds`."""

    def __init__(self, feeds: Sequence[Mapping[str, Any]], sync: Sync | None = None) -> None:
        self.cases, self._feeds, self._sync = len(feeds), feeds, sync

    def start(self, server: WorkerServer) -> float:
        self._runs = [server.session.bind(feed) for feed in self._feeds]
        self._wait, self._warmed = synchroniser(self._sync), set[int]()
        self._wait()
        self._call_s = self._call(self._runs[0])
        return self._call_s

    def turn(self, case: int, rewarm: bool) -> list[Timing]:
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
