"""Whole numbers and names for processes and threads, which a file may know by any text."""

import re
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from perflab.core.paths import whole_text
from perflab.timeline.chrome_json import Event
from perflab.timeline.record import distinct

# Paddle gives one thread two rows, such as `81(Python)` and `81(C++)`.
_NUMBER = re.compile(r"(-?\d{1,18})(?:\((?:Python|C\+\+)\))?")
_PADDLE_THREAD = re.compile(r"thread \d+:(.*)\((?:Python|C\+\+)\)")
_FIRST_MADE_UP = 3 << 29


class Identities:
    def __init__(self, metadata: Sequence[Event]) -> None:
        self.processes: dict[int, str] = {}
        self.threads: dict[tuple[int, int], str] = {}
        self._made_up: dict[object, int] = {}
        labels = {}
        for event in metadata:
            if event.name == "process_name":
                self.processes[self._number(event.pid)] = whole_text(event.arguments().get("name", ""))
            elif event.name == "process_labels":
                labels[self._number(event.pid)] = whole_text(event.arguments().get("labels", ""))
            elif event.name == "thread_name":
                name = whole_text(event.arguments().get("name", ""))
                short = _PADDLE_THREAD.fullmatch(name)
                self.threads[self._number(event.pid), self._number(event.tid)] = short[1] if short else name.strip()
        # torch names every process `python`, and says in a label which stand for devices.
        self.processes |= {pid: label for pid, label in labels.items() if label.startswith("GPU")}

    def number(self, events: Sequence[Event]) -> tuple[Any, Any]:
        """The pid and the tid of each event."""
        (pid_codes, pids), (tid_codes, tids) = (distinct(list(map(attrgetter(key), events))) for key in ("pid", "tid"))
        codes, lanes = pd.factorize(pid_codes * len(tids) + tid_codes)
        numbers = np.zeros((len(lanes), 2), dtype=np.int64)
        for place, lane in enumerate(lanes.tolist()):
            given_pid, given_tid = pids[lane // len(tids)], tids[lane % len(tids)]
            numbers[place] = pid, tid = self._number(given_pid), self._number(given_tid)
            if given_pid in self._made_up:
                self.processes.setdefault(pid, whole_text(given_pid))
            if given_tid in self._made_up:
                self.threads.setdefault((pid, tid), whole_text(given_tid))
        return numbers[codes, 0], numbers[codes, 1]

    def _number(self, given: int | str | None) -> int:
        if found := _NUMBER.fullmatch(str(given or 0)):
            return int(found[1])
        return self._made_up.setdefault(given, _FIRST_MADE_UP + len(self._made_up))
