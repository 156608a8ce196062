"""The work of child processes: their stacks where those can be had, and always their CPU time.

A process that `multiprocessing` starts during the profile samples itself. One that was there before, as the workers
of a pool that is used again are, can be read only from outside.
"""

import contextlib
import functools
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from perflab.core.patching import replacing, when_imported
from perflab.core.paths import whole_text
from perflab.core.temporary import temporary_folder
from perflab.profiling.child import Sampled, read_children
from perflab.profiling.foreign import ForeignStacks, Origins
from perflab.profiling.formats.folded import folded_stacks
from perflab.profiling.formats.frames import parse_frame
from perflab.profiling.places import STANDARD, is_own_file, package_of
from perflab.profiling.record import Node, Site, Spot, ThreadRecord
from perflab.profiling.sampled_run import SampledRun
from perflab.profiling.spy import RATE, Spy, find_spy
from perflab.profiling.tally import Tally

# The second is a fork of the first, which Hugging Face's datasets uses.
_STARTERS = ("multiprocessing.process", "multiprocess.process")
_LOOK_EVERY_S, _LEAST_CPU_S = 0.02, 0.015
_MOST_SPIES = 32
_OUTERMOST = ("<module>", "_run_module_as_main", "_bootstrap")
ENDED = "processes that ended"


class Child(NamedTuple):
    """`process` is also its name among the threads. `sampled` says whether its stacks are in the profile."""

    process: str
    pid: int | None
    cpu_s: float
    sampled: bool


class Children:
    """Without `sampling`, only CPU time is taken. Afterwards, `obstacle` may say what kept a pool from being read."""

    def __init__(self, sampling: bool) -> None:
        self._sampling = sampling
        self._cleanup, self._hooks = contextlib.ExitStack(), contextlib.ExitStack()
        self._folder: Path | None = None
        self._spies: dict[psutil.Process, Spy] = {}
        self._lock, self._ending = threading.Lock(), threading.Event()
        self._lookout: threading.Thread | None = None
        self._is_over = False
        self.obstacle = ""

    def start(self) -> None:
        self._before, self._ended_before = _descendants(), _ended_s()
        if not self._sampling:
            return
        self._hooks.enter_context(when_imported(_STARTERS, self._hook))
        if sys.platform == "linux" and (elders := list(filter(_is_users_python, self._before))):
            lookout = threading.Thread(target=self._look_out, args=[elders], name="perflab children", daemon=True)
            with contextlib.suppress(RuntimeError):
                lookout.start()
                self._lookout = lookout

    def stop(self, tally: Tally | None) -> list[Child]:
        """The stacks are added to the tally. After the first call, and in a forked child, it does nothing."""
        if self._is_over:
            return []
        self._is_over = True
        with self._cleanup:
            self._hooks.close()
            self._ending.set()
            if self._lookout:
                self._lookout.join()
            locate = functools.cache(Origins().of)
            sampled = self._read_spies(locate)
            if self._folder:
                with contextlib.suppress(OSError):
                    sampled += read_children((self._folder / "open").rename(self._folder / "closed"), locate)
        now, children = _descendants(), {}
        for process, cpu_s in now.items():
            with contextlib.suppress(psutil.Error):
                used_s = cpu_s - self._before.get(process, 0.0)
                children[process.pid] = Child(_label(process.name(), process.pid), process.pid, used_s, False)
        for pid, name, cpu_s, root in sampled if tally else ():
            assert tally is not None
            tally.add(ThreadRecord(label := _label(name, pid)), root)
            cpu_s = max(cpu_s, children[pid].cpu_s if pid in children else 0.0)
            children[pid] = Child(label, pid, cpu_s, bool(root.children))
        whole_s = sum(now.values()) + _ended_s() - sum(self._before.values()) - self._ended_before
        rest = Child(ENDED, None, whole_s - sum(each.cpu_s for each in children.values()), False)
        return [each for each in (*children.values(), rest) if each.sampled or each.cpu_s > _LEAST_CPU_S]

    def abandon(self) -> None:
        self._is_over = True
        self._hooks.close()
        for spy in self._spies.values():
            spy.abandon()

    def _scratch(self) -> Path:
        """Most profiles have no children, and need no folder."""
        with self._lock:
            if self._folder is None:
                folder = self._cleanup.enter_context(temporary_folder())
                (folder / "open").mkdir()
                self._folder = folder
            return self._folder

    def _hook(self, module: str) -> None:
        pid = os.getpid()

        def wrap(original: Any) -> Any:
            def start(process: Any) -> Any:
                if os.getpid() == pid and not self._ending.is_set() and "run" not in vars(process):
                    with contextlib.suppress(OSError, AttributeError):
                        process.run = SampledRun(process, str(self._scratch() / "open"))
                try:
                    return original(process)
                finally:
                    if isinstance(vars(process).get("run"), SampledRun):
                        del process.run

            return start

        if base := getattr(sys.modules[module], "BaseProcess", None):
            self._hooks.enter_context(replacing(base, "start", wrap))

    def _look_out(self, elders: list[psutil.Process]) -> None:
        """py-spy is started for a process once that gets to work."""
        program = find_spy()
        while elders and len(self._spies) < _MOST_SPIES and not self._ending.wait(_LOOK_EVERY_S):
            for process in [each for each in elders if _cpu_s(each) - self._before[each] > _LEAST_CPU_S]:
                elders.remove(process)
                if program is None:
                    self.obstacle = "With the 'profilers' extra, py-spy samples a pool that was started earlier."
                    return
                with contextlib.suppress(OSError):
                    spy = self._spies[process] = Spy(program, process.pid, ["--nonblocking"], self._scratch())
                    self._cleanup.callback(spy.kill)

    def _read_spies(self, locate: Callable[[Site], Site]) -> list[Sampled]:
        for spy in self._spies.values():
            spy.ask_to_end()
        sampled, ended = [], time.perf_counter()
        for process, spy in self._spies.items():
            root = _tree(spy.stacks(), ended - spy.began, locate)
            if spy.was_refused:
                self.obstacle = (
                    "py-spy may not attach to a pool that was started earlier. Start it in the profiled code."
                )
            if root.children:
                sampled.append(Sampled(process.pid, "worker", 0.0, root))
        return sampled


def _tree(text: str, elapsed: float, locate: Callable[[Site], Site]) -> Node:
    root, foreign, stacks = Node(Site("")), ForeignStacks(), list(folded_stacks(text))
    # py-spy samples at random moments, and at times gets more than its rate promises.
    sample_s = 1 / max(
        RATE, sum(count for frames, count in stacks if any(map(_is_start, map(parse_frame, frames)))) / elapsed
    )
    for frames, count in stacks:
        stack = [locate(parse_frame(frame)) for frame in frames]
        if stack[0].name not in _OUTERMOST:
            continue  # It changed while it was read.
        # A forked process has its parent's frames above its own.
        starts = [at for at, site in enumerate(stack) if _is_start(site)]
        stack = [site for site in stack[starts[-1] + 1 if starts else 0 :] if "perflab/profiling/" not in site.file]
        own = [site.line > 0 and is_own_file(site.file) for site in stack]
        if not stack or not (any(own) or package_of(stack[-1].file) != STANDARD):
            continue  # It waits for its next task.
        node, spots = root, {}
        for site, callee, is_own in zip(stack, [*stack[1:], None], own, strict=True):
            node = node.child(foreign.defined(site))
            if is_own:
                spots[site] = node, Spot((site.line,), None, callee and foreign.defined(callee))
        node.own += count * sample_s
        for node, spot in spots.values():
            node.add_spot(spot, count * sample_s)
    return root


def _is_start(site: Site) -> bool:
    return site.name == "_bootstrap" and site.file.endswith("process.py")


def _label(name: str, pid: int) -> str:
    return whole_text(f"{name} (process {pid})")


def _descendants() -> dict[psutil.Process, float]:
    with contextlib.suppress(psutil.Error):
        return {each: _cpu_s(each) for each in psutil.Process().children(recursive=True)}
    return {}


def _cpu_s(process: psutil.Process) -> float:
    """With that of its own children that have ended."""
    with contextlib.suppress(psutil.Error):
        return sum(process.cpu_times()[:4])
    return 0.0


def _ended_s() -> float:
    return sum(os.times()[2:4]) - Spy.spent_s


def _is_users_python(process: psutil.Process) -> bool:
    """perflab's own workers are timing models, and must be left in peace."""
    with contextlib.suppress(psutil.Error):
        words = process.cmdline()
        return "python" in os.path.basename(process.exe()).lower() and "perflab.workers" not in " ".join(words)
    return False
