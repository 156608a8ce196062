"""`quantize` on four real models, against the stock recipes and NNCF's own search. All are timed outside perflab."""

import contextlib
import functools
import logging
import multiprocessing
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import perflab
from benchmarks import models, real_data
from benchmarks.figure import Figure, trials
from benchmarks.outside import Timings
from benchmarks.stock_recipes import CONTROLLED, RECIPES, Job, on_onnxruntime, run_of

_BUDGET_S, _LONGEST_S, _GIVEN, _UNSEEN = 180, 300, 500, 500
_OURS, _HURRIED, _DEFAULT = "perflab", "perflab with a short budget", "the default"
_SHARE_OF_NNCFS_TIME = 0.85
_LEAST_GAINS = {"MiniLM": 1.7, "ResNet-50": 1.8}
# Every shape has been seen before. A turn is a few samples, which move on at the same pace for every rival.
_OVER_THE_MIX = """
import itertools, pickle
one, feeds = run, pickle.load(open("mix", "rb"))
for feed in {next(iter(each.values())).shape: each for each in feeds}.values():
    one(feed)
mix = itertools.cycle(feeds)
run = lambda inputs: [one(feed) for feed in itertools.islice(mix, 3)][0]
"""


def measure(scale: float) -> Iterator[Figure]:
    for job in jobs():
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            yield from measure_one(job, scale)


def jobs() -> Iterator[Job]:
    from benchmarks.seeded.subjects import export

    def halves(feeds: real_data.Feeds) -> tuple[real_data.Feeds, real_data.Feeds]:
        return feeds[:_GIVEN], feeds[_GIVEN:]

    texts, crops = real_data.tokenized(models.MINILM, _GIVEN + _UNSEEN), real_data.crops(_GIVEN + _UNSEEN)
    yield Job("MiniLM", models.minilm(), *halves(texts), _pooled_cosine, 0.01, nearly_all=True)
    file = export("microsoft/resnet-50", "AutoModelForImageClassification", crops[0]).absolute()
    yield Job("ResNet-50", file, *halves(crops), _class_changed, 0.12, attends=False)
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    texts = [
        {key: each[key] for key in ("input_ids", "attention_mask")}
        for each in real_data.tokenized(name, _GIVEN + _UNSEEN)
    ]
    file = export(name, "AutoModelForSequenceClassification", texts[0]).absolute()
    yield Job("DistilBERT", file, *halves(texts), _class_changed, 0.03)
    file = export("facebook/dinov2-small", "AutoModel", crops[0]).absolute()
    yield Job("DINOv2", file, *halves(crops), _pooled_cosine, 0.01)


def _pooled_cosine(expected: Any, found: Any) -> float:
    a, b = expected[0].mean(0), found[0].mean(0)
    return float(1 - a @ b / np.linalg.norm(a) / np.linalg.norm(b))


def _class_changed(expected: Any, found: Any) -> float:
    return float(expected.argmax() != found.argmax())


def _of_first_output(job: Job) -> Any:
    error = job.error
    return "top1" if error is _class_changed else lambda a, b: error(*(next(iter(each.values())) for each in (a, b)))


def measure_one(job: Job, scale: float) -> Iterator[Figure]:
    peers, default = {name: _made(name, job) for name in RECIPES}, on_onnxruntime(job.file)
    nncf_code, nncf_s = peers[CONTROLLED]
    results = {_OURS: _quantized(job, _BUDGET_S * scale)}
    if results[_OURS].meta["wall_s"] >= nncf_s:
        results[_HURRIED] = _quantized(job, _SHARE_OF_NNCFS_TIME * nncf_s)
    codes = {name: each.meta["code"] or default for name, each in results.items()}
    codes |= {name: code for name, (code, _) in peers.items() if code}
    expected = [each[0] for each in map(run_of(default), job.unseen)]
    errors = {name: _figure_of(code, job, expected) for name, code in codes.items()}
    Path("mix").write_bytes(pickle.dumps(job.unseen[:120]))
    np.savez("inputs.npz")
    rivals = {name: code for name, code in codes.items() if errors[name] <= job.limit or name == _OURS}
    timings = Timings(
        {name: code + _OVER_THE_MIX for name, code in (rivals | {_DEFAULT: default}).items()}, trials(5, scale), 20
    )
    gains = {name: timings.ratio(_DEFAULT, name) for name in timings.outputs}
    print(errors, *(f"{name}: {each}" for name, each in gains.items()), file=sys.stderr, sep="\n")

    def outcome(name: str) -> str:
        return f"{gains[name].value:.2f}x" if errors[name] <= job.limit else f"over the limit, at {errors[name]:.3g}"

    holds, least = errors[_OURS] <= job.limit, _LEAST_GAINS.get(job.name, 0)
    yield Figure(
        f"{job.name}: times as fast as the default",
        f"{gains[_OURS]}, with an error of {errors[_OURS]:.2g}: {results[_OURS].meta['candidate']}",
        f"at least {least}, " * bool(least) + f"within {job.limit}",
        holds and gains[_OURS].value >= least,
    )
    rival = max((name for name in gains if name not in results), key=lambda name: gains[name].value)
    ratio, title = timings.ratio(_OURS, rival), f"{job.name}: time over the fastest peer that holds the limit"
    yield Figure(title, f"{ratio}: {rival}", "at most 1.03", holds and ratio.value <= 1.03)
    theirs = outcome(CONTROLLED) if nncf_code else "stopped" if nncf_s >= _LONGEST_S else "failed"
    ours_s = results[_OURS].meta["wall_s"]
    measured = f"{ours_s:.0f} s; NNCF {nncf_s:.0f} s ({theirs})"
    if _HURRIED in results:
        measured += f"; with a short budget, {results[_HURRIED].meta['wall_s']:.0f} s ({outcome(_HURRIED)})"
    yield Figure(f"{job.name}: the search", measured, "quicker than NNCF's", ours_s < nncf_s)


def _quantized(job: Job, budget: float) -> perflab.Result:
    aggregate = "worst" if job.nearly_all else "mean"
    result = perflab.quantize(job.file, job.given, _of_first_output(job), job.limit, None, budget, aggregate=aggregate)
    print(result.tables["search"].to_string(), result.meta["left_out"], *result.findings, file=sys.stderr, sep="\n")
    return result


def _figure_of(code: str, job: Job, expected: list[Any]) -> float:
    """A file that doesn't load, or is ten times over the limit on the first samples, is spared the rest."""
    errors = []
    try:
        run = run_of(code)
        for feed, own in zip(job.unseen, expected, strict=True):
            errors.append(job.error(own, run(feed)[0]))
            if len(errors) == 30 and np.mean(errors) > min(0.5, 10 * job.limit):
                break
    except Exception as error:
        print(error, file=sys.stderr)
        return np.inf
    return job.figure(errors)


def _made(name: str, job: Job) -> tuple[str | None, float]:
    """The code and the seconds that it took to make, in a process of its own."""
    recipe, options = RECIPES[name]
    with multiprocessing.get_context("spawn").Pool(1, _hush) as pool:
        began, code = time.monotonic(), None
        making = functools.partial(recipe, job._replace(unseen=[]), Path(f"{name}.onnx").absolute(), **options)
        try:
            code = pool.apply_async(making).get(_LONGEST_S)
        except Exception as error:
            print(f"{name}: {error!r:.300}", file=sys.stderr)
        return code, time.monotonic() - began


def _hush() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    logging.disable(logging.WARNING)
