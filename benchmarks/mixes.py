"""The percentiles of a mix of real sentences, against a stopwatch and against MLPerf's LoadGen."""

import pickle
import queue
import random
import re
import statistics
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import perflab
from benchmarks import models
from benchmarks.figure import Figure, trials
from benchmarks.latency import beside_races

Feeds = list[dict[str, Any]]
_MIX_S, _RATE_S, _UTILISATION = 20.0, 4.0, 0.4
# One session goes through the mix in shuffled passes. It is woken on one sample, which is not counted.
_STOPWATCH = """
import itertools, pickle, random, sys, time, onnxruntime
session, feeds = onnxruntime.InferenceSession(sys.argv[1]), pickle.load(open(sys.argv[2], "rb"))
mix = itertools.chain.from_iterable(random.sample(feeds, len(feeds)) for _ in itertools.count())
for _ in sys.stdin:
    session.run(None, feeds[0]), session.run(None, feeds[0])
    times = []
    for feed in itertools.islice(mix, 4):
        began = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - began)
    print(*times, flush=True)
"""


def measure(scale: float) -> Iterator[Figure]:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(models.MINILM)
    feeds = [dict(tokenizer(each, return_tensors="np")) for each in models.sentences()]
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "feeds").write_bytes(pickle.dumps(feeds))
        for _ in range(trials(9, scale)):
            with beside_races(_STOPWATCH, models.minilm(), Path(folder, "feeds")) as times:
                ours.append(perflab.run(models.minilm(), samples=feeds, budget=_MIX_S).frame.iloc[0])
            theirs.append(times)
    for title, share in (("median", 50), ("p95", 95)):
        pairs = [(row[f"{title}_s"], np.percentile(times, share)) for row, times in zip(ours, theirs, strict=True)]
        yield _figure(f"{title} of the mix, against a stopwatch", pairs, 0.05)
    rate, pairs = round(_UTILISATION / np.concatenate(theirs).mean()), []
    session = onnxruntime.InferenceSession(models.minilm())
    for _ in range(trials(30, scale)):
        p95_s = perflab.run(models.minilm(), samples=feeds, rate=rate, budget=_RATE_S).frame["p95_s"][0]
        pairs.append((p95_s, _loadgen(session, feeds, rate)))
    yield _figure(f"p95 at {rate} requests a second, against LoadGen", pairs, 0.1)


def _figure(title: str, pairs: list[tuple[float, float]], target: float) -> Figure:
    errors = [ours / theirs - 1 for ours, theirs in pairs]
    error, theirs_ms = statistics.median(errors), 1000 * statistics.median(each for _, each in pairs)
    measured = f"{error:+.1%} of {theirs_ms:.1f} ms (runs from {min(errors):+.0%} to {max(errors):+.0%})"
    return Figure(title, measured, f"within {target:.0%}", abs(error) <= target)


def _loadgen(session: Any, feeds: Feeds, rate: float) -> float:
    """The p95 of its server scenario, with one thread that serves a queue."""
    import mlperf_loadgen as loadgen

    waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def serve() -> None:
        while (query := waiting.get()) is not None:
            session.run(None, feeds[query.index])
            loadgen.QuerySamplesComplete([loadgen.QuerySampleResponse(query.id, 0, 0)])

    def issue(queries: list[Any]) -> None:
        for query in queries:
            waiting.put(query)

    settings, logs = loadgen.TestSettings(), loadgen.LogSettings()
    settings.scenario, settings.mode = loadgen.TestScenario.Server, loadgen.TestMode.PerformanceOnly
    settings.server_target_qps, settings.min_duration_ms, settings.min_query_count = rate, int(1000 * _RATE_S), 1
    settings.schedule_rng_seed, settings.sample_index_rng_seed = random.getrandbits(32), random.getrandbits(32)
    system = loadgen.ConstructSUT(issue, lambda: None)
    library = loadgen.ConstructQSL(len(feeds), len(feeds), lambda _: None, lambda _: None)
    (server := threading.Thread(target=serve)).start()
    with tempfile.TemporaryDirectory() as folder:
        logs.log_output.outdir, logs.enable_trace = folder, False
        loadgen.StartTestWithLogSettings(system, library, settings, logs)
        waiting.put(None)
        server.join()
        summary = Path(folder, "mlperf_log_summary.txt").read_text("utf-8")
    loadgen.DestroyQSL(library)
    loadgen.DestroySUT(system)
    return int(re.findall(r"95\.00 percentile latency \(ns\) *: (\d+)", summary)[0]) / 1e9
