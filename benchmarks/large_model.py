"""`ops` and `size` on a model of 2 GB, each in a fresh Python, beside a bare load and a bare read of the file."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.figure import Figure
from benchmarks.models import two_gigabytes

_LOAD = """
import sys, numpy, onnxruntime
onnxruntime.InferenceSession(sys.argv[1]).run(None, {"x0": numpy.ones((1, 2048), "f")})
"""
_READ = "import sys, hashlib; hashlib.file_digest(open(sys.argv[1], 'rb'), 'sha256')"
_OURS = "import sys, perflab; repr(perflab.{}(sys.argv[1]))"


def measure(scale: float) -> Iterator[Figure]:
    for apart, weights in ((True, "weights apart"), (False, "weights inside")):
        with tempfile.TemporaryDirectory() as folder:
            model = two_gigabytes(Path(folder, "large.onnx"), apart)
            largest = max(Path(folder).iterdir(), key=lambda file: file.stat().st_size)
            size = largest.stat().st_size
            (_, bare), (_, ops) = _watch(_LOAD, model), _watch(_OURS.format("ops"), model)
            measured = f"{ops / size:.2f}; a bare load and run, {bare / size:.2f}"
            yield Figure(f"peak memory of `ops` over the size, {weights}", measured, "at most 1.4", ops <= 1.4 * size)
            (read_s, _), (size_s, held) = _watch(_READ, largest), _watch(_OURS.format("size"), model)
            measured = (
                f"memory {held / size:.2f} of the size; time {size_s / read_s:.2f} of a checksum's ({size_s:.1f} s)"
            )
            yield Figure(f"`size`, {weights}", measured, "memory under 0.25", held < size / 4)


def _watch(script: str, file: Path) -> tuple[float, int]:
    """Its seconds, and the most resident memory of all its processes together."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-c", script, file])
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, script)
    return time.perf_counter() - began, peak
