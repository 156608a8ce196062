"""`run` on models whose true ratio is known."""

import statistics
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import onnx

import perflab
from benchmarks.figure import Figure, trials
from benchmarks.load import CONDITIONS, machine
from benchmarks.models import feed_forward, minilm


def measure(scale: float) -> Iterator[Figure]:
    yield from changes(scale)
    yield from identical(scale)


def changes(scale: float) -> Iterator[Figure]:
    for percent, condition, least in ((2, "idle", 0.8), (5, "idle", 0.9), (5, "loaded", 0.9)):
        blocks = 100 // percent
        with tempfile.TemporaryDirectory() as folder:
            width = 1536 * 20 // blocks // 16 * 16
            short, long = (feed_forward(Path(folder, f"{n}.onnx"), n, width) for n in (blocks, blocks + 1))
            with machine(condition):
                rivals = {"short": {}, "long": {"model": long}}
                races = [
                    perflab.run(short, rivals, budget=10, threads=1, check=False) for _ in range(trials(20, scale))
                ]
        found, measured = _tally(races, "slower")
        title = f"a {percent}% change between two models found with a budget of 10 s, one thread, {condition}"
        yield Figure(title, measured, f"at least {least:.0%}", found >= least)


def identical(scale: float) -> Iterator[Figure]:
    """The copy differs in its description alone. perflab can't know that, so only the timings can say `same`."""
    with tempfile.TemporaryDirectory() as folder:
        for name in "ab":
            (model := onnx.load(minilm())).doc_string = name
            onnx.save(model, Path(folder, f"{name}.onnx"))
        first, rivals = Path(folder, "a.onnx"), {"a": {}, "b": {"model": Path(folder, "b.onnx")}}
        for condition in CONDITIONS:
            with machine(condition):
                counts = [1, 2] * trials(100, scale)
                races = [perflab.run(first, rivals, budget=1, threads=threads, check=False) for threads in counts]
            assert not any(race.meta["same_graph"] for race in races)
            wrong, measured = _tally(races, "faster", "slower")
            title = f"identical MiniLM variants called faster or slower, {condition}"
            yield Figure(title, measured, "at most 2.5%", wrong <= 0.025)
            for threads in (1, 2):
                yield Figure(
                    f"of those, on {threads} thread(s)", _tally(races[threads - 1 :: 2], "faster", "slower")[1]
                )


def _tally(results: list[perflab.Result], *wanted: str) -> tuple[float, str]:
    verdicts = Counter(result.frame["verdict"][1] for result in results)
    ratios = [result.frame["ratio"][1] for result in results]
    hits = sum(verdicts[verdict] for verdict in wanted)
    others = "".join(f"{count} {verdict}, " for verdict, count in verdicts.items() if verdict not in wanted)
    spread = f"ratio {statistics.median(ratios):.3f}, deviation {statistics.stdev(ratios):.3f}"
    return hits / len(results), f"{hits} of {len(results)} ({others}{spread})"
