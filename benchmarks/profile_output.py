"""The default output of a profile with 10,000 functions: its size, and the time from the code's end until it is ready.

perflab's time covers the tables, storing them, and both the HTML and the text. pyinstrument's covers its HTML.
"""

import statistics
import time
from collections.abc import Iterator

import pyinstrument

import perflab
from benchmarks.figure import Figure, trials
from benchmarks.profilers import Work

_FUNCTIONS, _FAN = 10_000, 10
# Long enough for a sampler to see each function.
_SAMPLED_S = 2e-3


def measure(scale: float) -> Iterator[Figure]:
    perflab.profile(lambda: time.sleep(0.05))._repr_html_()
    with perflab.Profiler() as ours:
        work = _tree(_SAMPLED_S * min(1.0, scale))
        work()
        ended = time.perf_counter()
    yield from _figures(ours.result, ended, trials(3, scale))


def _figures(result: perflab.Result, ended: float, repeats: int) -> Iterator[Figure]:
    size = len(result._repr_html_().encode()) + len(repr(result).encode())
    ours = time.perf_counter() - ended
    with pyinstrument.Profiler() as peer:
        _tree(1.2e-3)()
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        html = peer.output_html()
        times.append(time.perf_counter() - began)
    theirs, title = statistics.median(times), f"default output of {len(result.frame):,} sampled functions"
    yield Figure(
        f"{title}: size", f"{size / 1e3:.0f} kB; pyinstrument {len(html) / 1e3:,.0f} kB", "under 300 kB", size < 300e3
    )
    measured = f"{ours / theirs:.2f} ({ours * 1e3:.0f} ms against {theirs * 1e3:.0f} ms)"
    yield Figure(f"{title}: time over pyinstrument's", measured, "under 1", ours < theirs)


def _tree(seconds: float) -> Work:
    """Each function sleeps, and calls ten others."""
    variables = {"sleep": time.sleep}
    for number in range(_FUNCTIONS):
        callees = range(number * _FAN + 1, min(_FUNCTIONS, (number + 1) * _FAN + 1))
        body = "; ".join([f"sleep({seconds})", *(f"function_number_{each}()" for each in callees)])
        file = f"package_{number % 7}/module_{number % 300}.py"
        exec(compile(f"def function_number_{number}(): {body}", file, "exec"), variables)
    return variables["function_number_0"]
