"""`%load_ext perflab` against `import pandas`, each in a fresh IPython, by turns."""

import statistics
import subprocess
import sys
from collections.abc import Iterator

from benchmarks.figure import Figure, trials

_TIMER = """
import sys, time, IPython
shell = IPython.InteractiveShell.instance()
shell.run_cell("pass")
began = time.perf_counter()
shell.run_cell(sys.argv[1]).raise_error()
print(time.perf_counter() - began)
"""


def measure(scale: float) -> Iterator[Figure]:
    pairs = [(_seconds("%load_ext perflab"), _seconds("import pandas")) for _ in range(trials(15, scale))]
    ours, theirs = (statistics.median(times) for times in zip(*pairs, strict=True))
    measured = f"{ours / theirs:.3f} ({ours * 1e3:.1f} ms against {theirs * 1e3:.0f} ms)"
    yield Figure("`%load_ext perflab` over `import pandas`", measured, "under 0.25", ours / theirs < 0.25)


def _seconds(cell: str) -> float:
    return float(subprocess.run([sys.executable, "-c", _TIMER, cell], capture_output=True, check=True).stdout)
