"""Python and native frames in one stack, from py-spy, which reads this process from another."""

import contextlib
import ctypes
import os
import re
import sys
import threading
import time

from perflab.core import units
from perflab.core.errors import PerflabError, missing_extra
from perflab.core.temporary import temporary_folder
from perflab.profiling import spy
from perflab.profiling.activity import ThreadClock, libc
from perflab.profiling.foreign import ForeignStacks
from perflab.profiling.formats.folded import folded_stacks
from perflab.profiling.formats.frames import grouped, parse_frame, spy_thread
from perflab.profiling.hiding import UNATTRIBUTED
from perflab.profiling.record import ThreadRecord
from perflab.profiling.recorder import Recorder, Recording
from perflab.profiling.spy import PATIENCE_S, RATE, Spy, find_spy
from perflab.profiling.tally import Tally

_PR_SET_PTRACER = 0x59616D61
_IDLE_SHARE = 0.05
_NOTABLE_SHARE = 0.05
_HOW_TO_ALLOW = (
    "py-spy is not allowed to attach to this process. In Docker, start the container with --cap-add SYS_PTRACE; in "
    "Kubernetes, add SYS_PTRACE to securityContext.capabilities; on a host, run: sudo sysctl "
    "kernel.yama.ptrace_scope=1. Detach any gdb or strace. --mode sample needs no permission."
)
# Only one program can attach to a process at a time.
_attached = threading.Lock()


class NativeSampler(Recorder):
    def start(self) -> None:
        if sys.platform != "linux":
            raise PerflabError("--mode native works on Linux only. Use --mode sample, or `ops` for a model.")
        program = find_spy()
        if program is None:
            raise missing_extra("--mode native", "profilers")
        if not _attached.acquire(blocking=False):
            raise PerflabError("Another profile with --mode native is running. Stop it, or use --mode sample.")
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(_attached.release)
            folder = cleanup.enter_context(temporary_folder())
            # Ubuntu's default lets a process be read only by its ancestors, and by those that it names.
            _name_reader(os.getpid())
            cleanup.callback(_name_reader, 0)
            self._spy = Spy(program, os.getpid(), ["--native", "--threads"], folder)
            cleanup.callback(self._spy.kill)
            self._wait_until_sampling()
            self._owner = threading.get_native_id()
            self._elders = {each.native_id: ThreadClock(each.native_id).running() for each in threading.enumerate()}
            self._stacks = ForeignStacks()
            self._cleanup = cleanup.pop_all()
        self._began = time.perf_counter()

    def stop(self) -> Recording:
        elapsed = time.perf_counter() - self._began
        with self._cleanup:
            self._spy.ask_to_end()
            text, log, last_words = self._spy.stacks(), self._spy.log, self._spy.last_words
        if self._spy.process.returncode:
            lost = f"py-spy ended without a profile, so all the time is unattributed: {last_words}"
            return self._recording("", 1, elapsed, [lost])
        errors = re.search(r"Errors: (\d+)", log)
        return self._recording(text, int(errors[1]) if errors else 0, elapsed, [])

    def abandon(self) -> None:
        self._spy.abandon()
        _attached.release()

    def _wait_until_sampling(self) -> None:
        reader, deadline = self._spy, time.monotonic() + PATIENCE_S
        while not reader.is_sampling():
            if reader.process.poll() is not None or time.monotonic() > deadline:
                raise PerflabError(_HOW_TO_ALLOW if reader.was_refused else f"py-spy can't attach: {reader.last_words}")
            time.sleep(0.01)
        # Its first look at a thread reads the libraries' symbols, with this process stopped.
        time.sleep(3 / RATE)

    def _recording(self, text: str, errors: int, elapsed: float, caveats: list[str]) -> Recording:
        threads = {self._owner: ThreadRecord(threading.current_thread().name, owner=True)}
        counts, samples = [], 0
        for frames, count in folded_stacks(text):
            number, name = spy_thread(frames[0]) or (0, "")
            thread = threads.setdefault(number, ThreadRecord(name))
            stack = grouped([parse_frame(frame) for frame in frames[1:]])
            if any(site.file in (__file__, spy.__file__) for site in stack) or not any(site.line for site in stack):
                continue  # Before the code began, or after it ended.
            counts.append((self._stacks.descend(thread, stack), count))
            samples += int(count) if thread.owner else 0
        counts.append((threads[self._owner].root.child(UNATTRIBUTED), errors))
        # py-spy falls behind its rate when stacks are deep, so the clock says what a sample is worth.
        for node, count in counts:
            node.own += count * elapsed / max(1, samples + errors)
        if not errors:
            del threads[self._owner].root.children[UNATTRIBUTED]
        elif errors > _NOTABLE_SHARE * (samples + errors) and not caveats:
            caveats.append(
                f"py-spy could not read {units.percent(errors / (samples + errors))} of its samples, as happens with "
                "stacks thousands deep. That time is <unattributed>; --mode sample sees its Python frames."
            )
        tally = Tally()
        for number, thread in threads.items():
            idle = ThreadClock(number).running() - self._elders.get(number, -elapsed) < _IDLE_SHARE * elapsed
            if thread.owner or not (idle and thread.stood_still()):
                tally.add_users_part(thread)
        return Recording(tally, samples=samples, caveats=caveats)


def _name_reader(pid: int) -> None:
    """Let `pid` and its descendants attach, or with 0 nobody. Without Yama the call fails, and is not needed."""
    libc().prctl(_PR_SET_PTRACER, *map(ctypes.c_ulong, (pid, 0, 0, 0)))
