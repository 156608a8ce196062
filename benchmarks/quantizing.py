"""`quantize` on four real models, against the stock recipes and NNCF's own search. All are timed outside perflab."""

import contextlib
import functools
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
    aggregate, default = "worst" if job.nearly_all else "mean", on_onnxruntime(job.file)
    result = perflab.quantize(
        job.file, job.given, _of_first_output(job), job.limit, budget=_BUDGET_S * scale, aggregate=aggregate
    )
    print(result, file=sys.stderr)
    peers = {name: _made(name, job) for name in RECIPES}
    expected = [each[0] for each in map(run_of(default), job.unseen)]
    codes = {"perflab": result.meta["code"] or default} | {name: code for name, (code, _) in peers.items() if code}
    errors = {name: _figure_of(code, job, expected) for name, code in codes.items()}
    holding = {"the default": default} | {name: code for name, code in codes.items() if errors[name] <= job.limit}
    Path("mix").write_bytes(pickle.dumps(job.unseen[:120]))
    np.savez("inputs.npz")
    rivals = {name: code + _OVER_THE_MIX for name, code in (holding | {"perflab": codes["perflab"]}).items()}
    timings = Timings(rivals, trials(4, scale), 20)
    gains = {name: timings.ratio("the default", name) for name in timings.outputs}
    print(errors, gains, peers[CONTROLLED][1], file=sys.stderr, sep="\n")
    holds, gain, least = "perflab" in holding, gains.pop("perflab"), _LEAST_GAINS.get(job.name, 0)
    yield Figure(
        f"{job.name}: times as fast as the default",
        f"{gain}, with an error of {errors['perflab']:.2g}: {result.meta['candidate']}",
        f"at least {least}, " * bool(least) + f"within {job.limit}",
        holds and gain.value >= least,
    )
    rival = max(gains, key=lambda name: gains[name].value)
    ratio = timings.ratio("perflab", rival)
    title = f"{job.name}: time over the fastest peer that holds the limit"
    yield Figure(title, f"{ratio}: {rival}", "at most 1.03", holds and ratio.value <= 1.03)
    (code, theirs), ours = peers[CONTROLLED], result.meta["wall_s"]
    outcome = "stopped" if theirs >= _LONGEST_S else "failed"
    if code:
        outcome = f"{gains[CONTROLLED].value:.2f}x" if CONTROLLED in gains else f"an error of {errors[CONTROLLED]:.2g}"
    measured = f"{ours:.0f} s; NNCF {theirs:.0f} s, {outcome}"
    yield Figure(f"{job.name}: the search", measured, "quicker than NNCF's", ours < theirs)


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
