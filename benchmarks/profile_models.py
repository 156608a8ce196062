"""What it costs an inference pipeline to be profiled, and how right its model's time is."""

import random
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import perflab
from benchmarks import models
from benchmarks.figure import Figure, trials
from benchmarks.profile_slowdown import ratios_of
from benchmarks.profilers import Work, with_perflab

_RUN_S = 1.0
_WORDS = "the model runs slowly on long inputs while a small batch of tokens waits for its turn today"


class Stopwatch:
    """Stands where the application holds its model, and times the calls of one of its methods."""

    def __init__(self, model: Any, method: str) -> None:
        self._model, self._method, self.seconds = model, method, 0.0

    def __getattr__(self, name: str) -> Any:
        return self if name == self._method else getattr(self._model, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        began = time.perf_counter()
        value = getattr(self._model, self._method)(*args, **kwargs)
        self.seconds += time.perf_counter() - began
        return value


def measure(scale: float) -> Iterator[Figure]:
    for title, make in APPLICATIONS.items():
        work, stopwatch = make()
        work()
        began = time.perf_counter()
        work()
        steps = max(1, round(_RUN_S / (time.perf_counter() - began)))
        ratios = ratios_of(work, steps, with_perflab, trials(40, scale))
        ours, (low, _, high) = statistics.median(ratios), statistics.quantiles(ratios)
        brief = statistics.median(ratios_of(work, 1, with_perflab, trials(40, scale)))
        measured = f"{ours:.3f} (quartiles {low:.2f} to {high:.2f}); in 1/{steps} of that time, {brief:.3f}"
        yield Figure(f"{title}: slowdown in a second", measured, "at most 1.03", ours <= 1.03)
        errors = []
        for _ in range(trials(10, scale)):
            stopwatch.seconds = 0.0
            errors.append(perflab.profile(work).tables["models"]["total_s"].item() / stopwatch.seconds - 1)
        error, worst = statistics.median(errors), max(errors, key=abs)
        measured = f"{error:+.1%} (the worst run {worst:+.1%})"
        yield Figure(f"{title}: the model's time against a stopwatch", measured, "within 3%", abs(error) <= 0.03)


def _sentences(count: int) -> list[str]:
    rng = random.Random(0)
    return [" ".join(rng.choices(_WORDS.split(), k=rng.randint(5, 40))) + "." for _ in range(count)]


def _onnxruntime() -> tuple[Work, Stopwatch]:
    import onnxruntime
    import transformers

    tokenizer, sentences = transformers.AutoTokenizer.from_pretrained(models.MINILM), _sentences(40)
    session = Stopwatch(onnxruntime.InferenceSession(models.minilm()), "run")

    def embed(sentence: str) -> Any:
        vector = session.run(None, dict(tokenizer(sentence, return_tensors="np")))[0].mean(axis=1)
        return vector / np.linalg.norm(vector)

    return lambda: list(map(embed, sentences)), session


def _transformers() -> tuple[Work, Stopwatch]:
    import transformers

    embed, sentences = transformers.pipeline("feature-extraction", models.MINILM), _sentences(20)
    embed.model = Stopwatch(embed.model, "__call__")
    return lambda: embed(sentences), embed.model


def _piper() -> tuple[Work, Stopwatch]:
    from piper import SynthesisConfig

    voice = models.piper_voice()
    voice.session, text = Stopwatch(voice.session, "run"), " ".join(map(str.capitalize, _sentences(1)))
    # Without noise, every run makes as much sound.
    steady = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda: list(voice.synthesize(text, steady)), voice.session


APPLICATIONS: dict[str, Callable[[], tuple[Work, Stopwatch]]] = {
    "MiniLM on onnxruntime": _onnxruntime,
    "a transformers pipeline": _transformers,
    "piper-tts": _piper,
}
