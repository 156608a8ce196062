"""`time` and `compare`: pieces of code raced in this process, and reported."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import pandas as pd

from perflab.accuracy.comparison import NOT_CHECKED
from perflab.core import checks
from perflab.core.errors import PerflabError
from perflab.core.findings import caveats, notes
from perflab.core.frames import TEXT
from perflab.core.machine import cpu_by_thread, threads_still_spin, usable_cores
from perflab.core.pandas_options import usual_pandas_options
from perflab.core.progress import Progress
from perflab.core.result import Result
from perflab.core.snippet import Snippet, require_callable
from perflab.timing.benchmarks import Benchmark, FunctionBenchmark, from_blocks, split_blocks
from perflab.timing.intervals import checked_margin
from perflab.timing.outcome import Outcome, too_many_threads
from perflab.timing.rounds import CodeRace
from perflab.timing.turns import Sync

# A few turns of an empty loop: below this the loop that repeats the code is a real part of its time.
_LOOP_MATTERS_S = 4e-8
_BUSY_THREAD_SHARE = 0.05
_LOOP = "Times this short include some nanoseconds for the loop that repeats the code."
_SPINNING = (
    "Threads were still spinning after the last call, and may have slowed whichever variant came next. "
    "Race models with `run`, which keeps rivals apart, or limit the thread pools to one."
)


async def race_code(
    kind: str, code: Snippet | Mapping[str, Callable[[], object]], budget: float, margin: float, sync: Sync | None
) -> Result:
    budget, margin = checks.positive("budget", budget), checked_margin(margin)
    if sync is not None:
        require_callable(sync, "sync")
    benchmarks = await _benchmarks(kind, code)

    @usual_pandas_options()
    def result() -> Result:
        spinning = len(race.measurements.running) > 1 and threads_still_spin()
        threads = _busy_threads(cpu_before, race.measurements.spent_s)
        raced = outcome.result(kind, " vs ".join(benchmarks))
        frame, doubts = _with_doubts(raced.frame, race) if kind == "compare" else (raced.frame, [])
        remedy = "Limit its thread pools to {}, for example with OMP_NUM_THREADS."
        findings = [
            *caveats("other values", *race.values.findings),
            *caveats("other work", *doubts),
            *race.output.findings,
            *raced.findings,
            *too_many_threads("The code", threads, usable_cores(), remedy),
            *notes("loop", _LOOP) * bool((frame["median_s"] < _LOOP_MATTERS_S).any()),
            *caveats("spinning threads", _SPINNING) * spinning,
        ]
        return replace(raced, tables=raced.tables | {"summary": frame}, findings=findings)

    with Progress(kind) as progress:
        race = CodeRace(benchmarks, budget, margin, sync, progress.show)
        outcome = Outcome(race.measurements, budget, margin)
        cpu_before = cpu_by_thread()
        with outcome.watch(result, progress):
            await race.run()
        return result()


def _with_doubts(frame: pd.DataFrame, race: CodeRace) -> tuple[pd.DataFrame, list[str]]:
    """With the columns that say whether the rivals did the same work, and the findings on them."""
    timed = frame[:0] if race.measurements.ended == "interrupt" else frame.dropna(subset="median_s")
    found, base = race.caveats(dict(zip(timed["variant"], timed["median_s"], strict=True))), frame["variant"].iloc[0]
    clauses = [[each.clause for each in found if {name, base} & set(each.variants)] for name in frame["variant"][1:]]
    outputs = [race.values.statuses.get(name, NOT_CHECKED) for name in frame["variant"]]
    caveat = pd.array([None, *(" and ".join(each) or None for each in clauses)], dtype=TEXT)
    return frame.assign(outputs=outputs, caveat=caveat), [each.finding for each in found]


async def _benchmarks(kind: str, code: Snippet | Mapping[str, Callable[[], object]]) -> dict[str, Benchmark]:
    if isinstance(code, Snippet):
        setup, blocks = split_blocks(code.source)
        _check_count(kind, len(blocks), "blocks, each under a line such as `# --- name`")
        return await from_blocks(code, setup, blocks)
    if not isinstance(code, Mapping):
        raise PerflabError('`compare` takes a dict of functions by name, such as {"a": f, "b": g}.')
    _check_count(kind, len(code), "functions")
    benchmarks: dict[str, Benchmark] = {}
    for name, function in code.items():
        require_callable(function, "What is timed" if kind == "time" else repr(name))
        if str(name) in benchmarks:
            raise PerflabError(f"Two functions are called {str(name)!r}. Give each its own name.")
        benchmarks[str(name)] = FunctionBenchmark(function)
    return benchmarks


def _check_count(kind: str, count: int, things: str) -> None:
    if kind == "compare" and count < 2:
        raise PerflabError(f"`compare` needs two or more {things}, and got {count}. For one, use `time`.")
    if kind == "time" and count != 1:
        raise PerflabError(f"`time` takes one block besides the set-up, and got {count}. For more, use `compare`.")


def _busy_threads(before: dict[int | None, float], elapsed: float) -> int:
    """Threads that worked during the race, the pools of native libraries included."""
    least = max(0.03, _BUSY_THREAD_SHARE * elapsed)
    return sum(cpu - before.get(thread, 0) > least for thread, cpu in cpu_by_thread().items())
