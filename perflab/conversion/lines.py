"""Which lines of Python each stage's time was spent on."""

import contextlib
import linecache
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from types import FrameType
from typing import Any

from perflab.conversion.stages import StageLog
from perflab.core.notebook import plain_name
from perflab.core.paths import short_path

_INTERVAL_S = 0.003
_MOST_LINES_A_STAGE = 10


@contextlib.contextmanager
def watch_lines(log: StageLog) -> Iterator[list[dict[str, Any]]]:
    """Sample the calling thread. When the block ends, the list has each stage's costliest lines, costliest first."""
    seconds: dict[tuple[str, str, str, int], float] = defaultdict(float)
    owner, done = threading.get_ident(), threading.Event()

    def sample() -> None:
        before = time.perf_counter()
        while not done.wait(_INTERVAL_S):
            now, stage, frame = time.perf_counter(), log.current, _readable(sys._current_frames().get(owner))
            if frame:
                seconds[stage, plain_name(frame.f_code.co_name), frame.f_code.co_filename, frame.f_lineno or 0] += (
                    now - before
                )
            before = now

    rows: list[dict[str, Any]] = []
    thread = threading.Thread(target=sample, name="perflab lines", daemon=True)
    thread.start()
    try:
        yield rows
    finally:
        done.set()
        thread.join()
        shown: dict[str, int] = defaultdict(int)
        for (stage, function, file, line), spent in sorted(seconds.items(), key=lambda item: -item[1]):
            shown[stage] += 1
            if shown[stage] <= _MOST_LINES_A_STAGE:
                place = {"function": function, "file": short_path(file), "line": line}
                rows.append({"stage": stage, **place, "seconds": spent, "code": linecache.getline(file, line).strip()})


def _readable(frame: FrameType | None) -> FrameType | None:
    """The innermost frame that is neither the standard library's nor ours; None while we wait for a worker."""
    found = None
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module == "perflab.workers.worker":
            return None
        if not (found or module.partition(".")[0] in sys.stdlib_module_names or module.startswith("perflab")):
            found = frame
        frame = frame.f_back
    return found
