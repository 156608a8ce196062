"""Who held the memory at its peak, from memray, which sees every malloc and mmap."""

import contextlib
import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from perflab.core import units
from perflab.core.errors import PerflabError, missing_extra
from perflab.core.paths import short_path
from perflab.core.temporary import temporary_folder
from perflab.profiling.foreign import ForeignStacks
from perflab.profiling.hiding import is_magic_line
from perflab.profiling.places import OWN_CODE, package_of, source_line
from perflab.profiling.record import Site, ThreadRecord
from perflab.profiling.recorder import Line, Recorder, Recording
from perflab.profiling.tally import Tally

_NOTABLE_BYTES = 1e6
_MARKER_BYTES = 4096
_LEAST_NATIVE_BYTES = 1e5
# An interrupt may keep the caller from ever standing still.
_PARKING_S = 1.0
_tracking = threading.Lock()


class MemoryTracker(Recorder):
    def start(self) -> None:
        if sys.platform == "win32":
            raise PerflabError("--mode memory needs memray, which runs on Linux and macOS only.")
        try:
            import memray
        except ImportError:
            raise missing_extra("--mode memory", "profilers") from None
        if is_tracking() or sys.getprofile() is not None:
            raise PerflabError("Another profiler is active. Stop it before using --mode memory.")
        self._stacks, self._thread_hook = ForeignStacks(), threading.getprofile()
        with contextlib.ExitStack() as cleanup:
            cleanup.enter_context(_tracking)
            self._file = cleanup.enter_context(temporary_folder()) / "memray.bin"
            # Aggregated, the file grows with the number of distinct stacks, and not with time.
            self._tracker = memray.Tracker(self._file, file_format=memray.FileFormat.AGGREGATED_ALLOCATIONS)
            if error := _start_elsewhere(self._tracker):
                raise PerflabError(f"memray can't start: {str(error).rstrip('.')}. Stop any other use of it.")
            self._cleanup = cleanup.pop_all()
        # memray numbers threads in its own way. The thread that holds this is ours.
        self._marker = bytearray(_MARKER_BYTES)

    def stop(self) -> Recording:
        with self._cleanup:
            self._tracker.__exit__(None, None, None)
            import memray

            with memray.FileReader(self._file) as reader:
                leaked = list(reader.get_leaked_allocation_records(merge_threads=False))
                owner = next((each.tid for each in leaked if _is_marker(each)), -1)
                whole = reader.metadata.peak_memory
                tally, lines = self._add_up(reader.get_high_watermark_allocation_records(merge_threads=False), owner)
                kept, _ = self._add_up(leaked, owner)
        peak, retained = (round(sum(tree.total for tree in each.trees.values())) for each in (tally, kept))
        caveats = []
        if whole - peak > max(_NOTABLE_BYTES, whole / 10):
            caveats.append(
                f"At the peak the kernel held another {units.size(whole - peak)}, to show a value or a traceback. "
                "Your code's own peak may have been earlier, and higher: end the cell with a semicolon."
            )
        meta = {"peak_bytes": peak, "retained_bytes": retained}
        return Recording(tally, "bytes", counted=True, lines=lines, meta=meta, caveats=caveats)

    def abandon(self) -> None:
        """memray stops following allocations in a child, but leaves its hooks on calls."""
        sys.setprofile(None)
        threading.setprofile(self._thread_hook)
        self._cleanup.close()

    def _add_up(self, allocations: Any, owner: int) -> tuple[Tally, list[Line]]:
        threads: dict[tuple[int, bool], ThreadRecord] = {}
        by_line: dict[Site, list[int]] = {}
        for each in itertools.filterfalse(_is_marker, allocations):
            stack = [Site(name, "", file, max(line, 1)) for name, file, line in reversed(each.stack_trace())]
            # An engine's threads come and go by the dozen, and have no Python stack to tell them apart by.
            key = (each.tid, True) if stack or each.tid == owner else (0, False)
            if key not in threads:
                name = each.thread_name or ("MainThread" if each.tid == owner else f"Thread {each.tid}")
                threads[key] = ThreadRecord(name if key[1] else "native threads", owner=each.tid == owner)
            node = self._stacks.descend(threads[key], stack)
            node.own += each.size
            node.count += each.n_allocations
            if own := next((site for site in reversed(stack) if self._is_own(site)), None):
                sums = by_line.setdefault(own, [0, 0])
                sums[0] += each.n_allocations
                sums[1] += each.size
        tally = Tally()
        for (_, python), thread in threads.items():
            # memray's own thread, and the one that started it, take a little.
            if python or sum(node.own for node in thread.root.children.values()) > _LEAST_NATIVE_BYTES:
                tally.add_users_part(thread)
        return tally, [self._line(site, *sums) for site, sums in by_line.items()]

    def _is_own(self, running: Site) -> bool:
        site = self._stacks.defined(running)
        return site.module == "__main__" and package_of(site.file) == OWN_CODE and not is_magic_line(site)

    def _line(self, running: Site, allocations: int, size: int) -> Line:
        defined = self._stacks.defined(running)
        first = 1 if defined.name == "<module>" else defined.line
        source = source_line(running.file, running.line)
        return Line(defined.name, short_path(running.file), first, running.line, source, allocations, size)


def is_tracking() -> bool:
    """memray uses the hook of `sys.setprofile`, in a way that `sys.getprofile` doesn't show."""
    return _tracking.locked()


def _start_elsewhere(tracker: Any) -> BaseException | None:
    """From the stacks of the thread that starts it, memray drops as many frames as were open then: all of a cell's.

    Older releases crash if they find this thread inside a trace function, such as a coverage tool's. So it stands
    still meanwhile, on a line that calls no Python.
    """
    parked, started = threading.Lock(), threading.Lock()
    parked.acquire(), started.acquire()

    def begin() -> None:
        try:
            parked.acquire(timeout=_PARKING_S)
            tracker.__enter__()
        finally:
            started.release()

    with ThreadPoolExecutor(1, "perflab memory") as starter:
        outcome = starter.submit(begin)
        parked.release(), started.acquire()  # type: ignore[func-returns-value]
    return outcome.exception()


def _is_marker(allocation: Any) -> bool:
    innermost = [frame[:2] for frame in allocation.stack_trace(1)]
    return allocation.size >= _MARKER_BYTES and innermost == [("start", __file__)]
