"""What watches a conversion, perflab's or the user's: its scratch folder, and the lines that it spends time on."""

import atexit
import contextlib
import linecache
import os
import shutil
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from perflab.conversion.probe import Probe
from perflab.conversion.routes import converters
from perflab.conversion.stages import StageLog
from perflab.core.errors import PerflabError
from perflab.core.files import as_path
from perflab.core.notebook import plain_name
from perflab.core.paths import short_path
from perflab.core.temporary import new_folder

_folders: dict[tuple[int, Path], Path] = {}
_INTERVAL_S = 0.003
_MOST_LINES_A_STAGE = 10


@contextlib.contextmanager
def watching(
    scratch: object = None, lines: bool = False, own_code: bool = False, clock: Callable[[], float] = time.perf_counter
) -> Iterator[Probe]:
    """The probe is complete once the block has ended, however it ended."""
    installed = converters()
    with contextlib.ExitStack() as stack:
        probe = Probe(
            stack.enter_context(scratch_folder(scratch)), StageLog(clock), scratch is not None or not own_code
        )
        stack.enter_context(probe.hooked())
        for converter in installed:
            stack.enter_context(converter.watch(probe))
        if lines:
            probe.tables["lines"] = stack.enter_context(watch_lines(probe.log))
        stack.callback(probe.log.close)
        yield probe


@contextlib.contextmanager
def scratch_folder(place: object = None) -> Iterator[Path]:
    """It goes when the block ends if it is empty then, and otherwise when the process does."""
    parent = Path(tempfile.gettempdir()) if place is None else as_path(place, "scratch folder").absolute()
    key = os.getpid(), parent
    try:
        if key not in _folders or not _folders[key].is_dir():
            parent.mkdir(parents=True, exist_ok=True)
            _folders[key] = new_folder(parent)
    except OSError as error:
        raise PerflabError(f"Can't make a scratch folder in {str(parent)!r}: {error.strerror}.") from None
    try:
        yield _folders[key]
    finally:
        with contextlib.suppress(OSError):
            if os.getpid() == key[0]:
                _folders[key].rmdir()


@atexit.register
def _remove_own() -> None:
    for (pid, _), folder in _folders.items():
        if pid == os.getpid():
            shutil.rmtree(folder, ignore_errors=True)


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
