"""How much CPU time a stretch took: the process's, each thread's, and the whole machine's."""

import contextlib
import os
import threading
import time

import psutil

from perflab.core.machine import usable_cores
from perflab.timeline.record import Usage


class UsageMeter:
    def __init__(self) -> None:
        self._threads, self._machine = _thread_times(), _machine_times()
        self._cpu, self._wall = time.process_time(), time.perf_counter()

    def read(self) -> list[Usage]:
        """A thread that has ended counts only in the process's time."""
        cpu_s, wall_s = time.process_time() - self._cpu, time.perf_counter() - self._wall
        busy, whole = (now - before for now, before in zip(_machine_times(), self._machine, strict=True))
        pid = os.getpid()
        names = {each.native_id: each.name for each in threading.enumerate()}
        threads = [
            Usage(pid, tid, spent - self._threads.get(tid, 0.0), wall_s, 1.0, None, names.get(tid))
            for tid, spent in _thread_times().items()
        ]
        return [Usage(pid, None, cpu_s, wall_s, usable_cores(), min(1, busy / whole) if whole > 0 else None), *threads]


def _thread_times() -> dict[int, float]:
    with contextlib.suppress(psutil.Error):
        return {each.id: each.user_time + each.system_time for each in psutil.Process().threads()}
    return {}


def _machine_times() -> tuple[float, float]:
    times = psutil.cpu_times()._asdict()
    # Linux counts a guest's time as the user's as well.
    whole = sum(value for kind, value in times.items() if not kind.startswith("guest"))
    return whole - times["idle"] - times.get("iowait", 0.0), whole
