"""What a span costs, and how fast traces are summarised and loaded, each beside its peer in the same run."""

import gc
import json
import random
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import perflab
from benchmarks.figure import Figure, trials
from perflab.core import units

_SPANS = 20_000


def measure(scale: float) -> Iterator[Figure]:
    yield from loading(trials(3, scale))
    yield from spans(trials(9, scale))
    yield from summaries(trials(5, scale))


def spans(rounds: int) -> Iterator[Figure]:
    import torch

    def cost(opener: str) -> float:
        names = {"perflab": perflab, "torch": torch, "gc": gc}
        return timeit.timeit(f"with {opener}('x'): pass", "gc.enable()", number=_SPANS, globals=names) / _SPANS

    idle, recording = [], []
    for _ in range(rounds):
        idle.append((cost("perflab.span"), cost("torch.profiler.record_function")))
        with perflab.Tracer() as tracer:
            ours = cost("perflab.span")
        assert tracer.result.frame["calls"].sum() == _SPANS
        with torch.profiler.profile():
            recording.append((ours, cost("torch.profiler.record_function")))
    for state, pairs, most in (("recording", recording, 0.25), ("not recording", idle, 0.1)):
        ratio, text = _ratio(pairs)
        yield Figure(
            f"a span over `record_function`, {state}", f"{ratio:.3f} ({text})", f"at most {most}", ratio <= most
        )


def summaries(rounds: int) -> Iterator[Figure]:
    """Both start from one stopped profiler. perflab's time takes in torch's export, all summaries, and storing them."""
    import torch

    layer = torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
    network = torch.nn.TransformerEncoder(layer, 2)
    optimizer, batch = torch.optim.Adam(network.parameters()), torch.randn(8, 16, 64)
    pairs, errors = [], []
    for _ in range(rounds):
        with torch.profiler.profile() as profile:
            for _ in range(20):
                optimizer.zero_grad()
                network(batch).square().mean().backward()
                optimizer.step()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "trace.json")
            ours = _seconds(lambda: (profile.export_chrome_trace(str(path)), perflab.load(path)))  # noqa: B023
        pairs.append((_seconds(profile.key_averages), ours))
        theirs, result = {each.key: each for each in profile.key_averages()}, perflab.last()
        for row in result.tables["operators"].itertuples():
            both = (row.total_s, theirs[row.name].cpu_time_total), (row.self_s, theirs[row.name].self_cpu_time_total)
            errors += [abs(seconds * 1e6 / micros - 1) for seconds, micros in both if micros]
    ratio, text = _ratio(pairs)
    events = units.counted(len(result.tables["events"]), "event")
    yield Figure(f"`key_averages()` over all summaries, {events}", f"{ratio:.1f} ({text})", "at least 5", ratio >= 5)
    measured = f"{max(errors):.4%}, over {len(result.tables['operators'])} operators"
    yield Figure("largest difference in an operator's total or self time", measured, "at most 1%", max(errors) <= 0.01)


def loading(rounds: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        for form, wordy in (("bare events", False), ("events with arguments, as torch writes them", True)):
            small, large = (_write(Path(folder, f"{count}.json"), count, wordy) for count in (100_000, 1_000_000))
            perflab.load(small)
            peers, growth = [], []
            for _ in range(rounds):
                ours = _seconds(lambda: perflab.load(large))  # noqa: B023
                assert len(perflab.last().tables["events"]) == 1_000_000
                growth.append((ours, median(_seconds(lambda: perflab.load(small)) for _ in range(3))))  # noqa: B023
                peers.append((ours, _seconds(lambda: json.loads(large.read_bytes()))))  # noqa: B023
            ratio, text = _ratio(peers)
            yield Figure(f"`load` over `json.load`, a million {form}", f"{ratio:.2f} ({text})", "at most 3", ratio <= 3)
            ratio, text = _ratio(growth)
            yield Figure("and over 100,000 of them", f"{ratio:.1f} ({text})", "at most 12", ratio <= 12)


def _write(path: Path, count: int, wordy: bool) -> Path:
    """Four threads that take turns, with events of 500 names nested four deep."""
    rng, lines, clocks = random.Random(0), [], [0.0] * 4
    for index in range(0, count, 4):
        tid, length = rng.randrange(4), rng.uniform(10, 200)
        for depth in range(4):
            event = {
                "ph": "X",
                "cat": "cpu_op" if wordy else f"layer {depth}",
                "name": f"op {depth}.{rng.randrange(125)}",
            }
            event |= {"pid": 1, "tid": tid, "ts": round(clocks[tid] + depth, 3), "dur": round(length - 2 * depth, 3)}
            arguments = {"args": {"External id": index + depth, "Record function id": 0, "Ev Idx": index + depth}}
            lines.append(json.dumps(event | arguments if wordy else event))
        clocks[tid] += length + 1
    path.write_text('{"traceEvents": [\n' + ",\n".join(lines) + "\n]}", "utf-8")
    return path


def _seconds(work: Callable[[], object]) -> float:
    """Freeing what the work made is not counted."""
    gc.collect()
    began = time.perf_counter()
    made = work()
    seconds = time.perf_counter() - began
    del made
    return seconds


def _ratio(pairs: list[tuple[float, float]]) -> tuple[float, str]:
    times = " against ".join(units.seconds(median(side)) for side in zip(*pairs, strict=True))
    return median(first / second for first, second in pairs), times
