"""`run` on models whose true ratio is known."""

import statistics
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import perflab
from benchmarks.figure import Figure, trials
from benchmarks.load import CONDITIONS, machine
from benchmarks.models import feed_forward, minilm


def measure(scale: float) -> Iterator[Figure]:
    count, model = trials(40, scale), minilm()
    with tempfile.TemporaryDirectory() as folder:
        short, long = (feed_forward(Path(folder, f"{blocks}.onnx"), blocks) for blocks in (20, 21))
        for condition in CONDITIONS:
            with machine(condition):
                rivals = {"20 blocks": {}, "21 blocks": {"model": long}}
                changed = [
                    perflab.run(short, rivals, budget=10, threads=1, check=False) for _ in range(trials(30, scale))
                ]
                found, measured = _tally(changed, "slower")
                title = f"a 5% change between two models found within 10 s, one thread, {condition}"
                yield Figure(title, measured, "at least 90%", found >= 0.9)
    for condition in CONDITIONS:
        with machine(condition):
            for threads in (1, 2):
                same = [
                    perflab.run(model, {"a": {}, "b": {}}, budget=1, threads=threads, check=False) for _ in range(count)
                ]
                wrong, measured = _tally(same, "faster", "slower")
                title = f"identical MiniLM variants called faster or slower, {threads} thread(s), {condition}"
                yield Figure(title, measured, "at most 5%", wrong <= 0.05)


def _tally(results: list[perflab.Result], *wanted: str) -> tuple[float, str]:
    verdicts = Counter(result.frame["verdict"][1] for result in results)
    ratios = [result.frame["ratio"][1] for result in results]
    hits = sum(verdicts[verdict] for verdict in wanted)
    others = "".join(f"{count} {verdict}, " for verdict, count in verdicts.items() if verdict not in wanted)
    spread = f"ratio {statistics.median(ratios):.3f}, deviation {statistics.stdev(ratios):.3f}"
    return hits / len(results), f"{hits} of {len(results)} ({others}{spread})"
