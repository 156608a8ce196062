"""`size` against `nm -C -S --size-sort` on libtorch_cpu and libpaddle, each in a fresh process, by turns.

Our time is that of one call in a kernel that has perflab's imports behind it: reading, findings, storing, and both
displays. The `perflab` program, which pays for those imports too, is given beside it. Memory is the whole process's.
"""

import importlib.util
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figure import Figure, trials

# libpaddle is stripped, and nm reads its dynamic symbols only when told to.
_LIBRARIES = {"torch": ("lib/libtorch_cpu.so", []), "paddle": ("base/libpaddle.so", ["-D"])}
_TARGETS = {"symbol": ("top symbols", 0.5), "namespace": ("roll-up by namespace", 1.5)}
_MEMORY_TARGET = 3
_CALL = """
import sys, time, perflab, pycxxfilt
def shown(path):
    result = perflab.size(path, by=sys.argv[2])
    return repr(result), result._repr_html_()
shown(pycxxfilt._cxxfilt.__file__)
began = time.perf_counter()
shown(sys.argv[1])
print(time.perf_counter() - began)
"""


def measure(scale: float) -> Iterator[Figure]:
    for package, (file, flags) in _LIBRARIES.items():
        spec = importlib.util.find_spec(package)
        assert spec, f"{package} is not installed"
        path = Path(str(spec.origin)).parent / file
        commands = {"nm": ["nm", *flags, "-C", "-S", "--size-sort", str(path)]}
        commands |= {by: [sys.executable, "-c", _CALL, str(path), by] for by in _TARGETS}
        commands["program"] = [sys.executable, "-m", "perflab", "size", str(path), "--by", "symbol"]
        rounds = [
            {name: _run(each, name in _TARGETS) for name, each in commands.items()} for _ in range(trials(5, scale))
        ]
        seconds = {name: statistics.median(each[name][0] for each in rounds) for name in commands}
        peaks = {name: max(each[name][1] for each in rounds) for name in commands}
        for by, (title, target) in _TARGETS.items():
            ratio = seconds[by] / seconds["nm"]
            measured = f"{ratio:.2f} ({seconds[by]:.2f} s against {seconds['nm']:.2f} s)"
            yield Figure(f"{path.name}: {title}, over nm", measured, f"at most {target}", ratio <= target)
        peak = max(peaks[name] for name in commands if name != "nm")
        measured = f"{peak / peaks['nm']:.2f} ({peak / 1e6:.0f} MB against {peaks['nm'] / 1e6:.0f} MB)"
        met = peak <= _MEMORY_TARGET * peaks["nm"]
        yield Figure(f"{path.name}: peak memory, over nm", measured, f"at most {_MEMORY_TARGET}", met)
        measured = f"{seconds['program'] / seconds['nm']:.2f} ({seconds['program']:.2f} s)"
        yield Figure(f"{path.name}: top symbols from a shell, start-up included, over nm", measured)


def _run(command: list[str], times_itself: bool) -> tuple[float, int]:
    """Seconds, and the peak of resident memory."""
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE if times_itself else subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        assert status == 0, command
        return float(process.stdout.read()) if process.stdout else seconds, usage.ru_maxrss * 1024
