"""What this process may really use: cores and memory, container limits included."""

import contextlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

# Another worker is loaded only while this many times its expected size is free.
MEMORY_HEADROOM = 1.25
_adopted_s = 0.0


def usable_cores(root: Path = Path("/")) -> float:
    """The cores that this process may run on, or its container's CPU quota if that is less."""
    limits = [float(len(allowed_cores()))]
    for folder in _control_groups("cpu", root):
        numbers = _numbers(folder / "cpu.max") or (
            _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        )
        if len(numbers) == 2 and min(numbers) > 0:
            limits.append(numbers[0] / numbers[1])
    return min(limits)


def allowed_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def free_memory(root: Path = Path("/")) -> int:
    """Bytes that new processes can take before the machine swaps or the container is killed."""
    limits = [psutil.virtual_memory().available]
    for folder in _control_groups("memory", root):
        cap = _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
        used = _numbers(folder / "memory.current") + _numbers(folder / "memory.usage_in_bytes")
        if cap and used:
            limits.append(cap[0] - used[0] + _reclaimable(folder))
    return max(0, min(limits))


def cpu_by_thread() -> dict[int | None, float]:
    """CPU seconds so far of each thread of this process, by its native id."""
    with contextlib.suppress(psutil.Error):
        return {each.id: each.user_time + each.system_time for each in psutil.Process().threads()}
    return {}


def count_as_ours(cpu_s: float) -> None:
    """Of a worker that has ended, and was not this process's own child."""
    global _adopted_s
    _adopted_s += cpu_s


@dataclass(frozen=True)
class CpuReading:
    """CPU seconds so far: in all, spent busy by anyone, and spent by this process and its children."""

    total: float
    busy: float
    ours: float

    @staticmethod
    def take() -> "CpuReading":
        every = psutil.cpu_times(percpu=True)
        cores = [every[core] for core in allowed_cores() if core < len(every)]
        # Linux counts guests' time in `user` as well.
        total = sum(sum(core) - getattr(core, "guest", 0) - getattr(core, "guest_nice", 0) for core in cores)
        idle = sum(core.idle + getattr(core, "iowait", 0) for core in cores)
        return CpuReading(total, total - idle, sum(os.times()[:4]) + _adopted_s)

    def foreign_cores(self, earlier: "CpuReading") -> float:
        """How many cores other programs kept busy, on average, since the `earlier` reading."""
        cores = len(allowed_cores())
        elapsed = (self.total - earlier.total) / cores
        if elapsed < 0.15:  # The counters move in steps of 10 ms.
            return 0.0
        return max(0.0, (self.busy - earlier.busy) - (self.ours - earlier.ours)) / elapsed


def _control_groups(controller: str, root: Path) -> Iterator[Path]:
    """The folders whose limits bind this process, under cgroup v1 or v2: its own and all above it."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        folder = root / "sys/fs/cgroup" / (controller if controllers else "")
        yield folder
        for part in filter(None, path.split("/")):
            folder /= part
            yield folder


def _reclaimable(folder: Path) -> int:
    """A group's usage counts cached files, which the system gives up on demand."""
    stat = dict(line.split() for line in _read(folder / "memory.stat").splitlines())
    return sum(int(stat.get(f"total_{key}", stat.get(key, 0))) for key in ("active_file", "inactive_file"))


def _numbers(path: Path) -> list[int]:
    words = _read(path).split()
    return [int(word) for word in words] if all(word.isdigit() for word in words) else []


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8")
    except OSError:
        return ""


def threads_still_spin(quiet_s: float = 0.01) -> bool:
    """Thread pools wait for their next job by spinning: onnxruntime's do for about 60 ms."""
    before = time.process_time()
    time.sleep(quiet_s)
    return time.process_time() - before > quiet_s / 3
