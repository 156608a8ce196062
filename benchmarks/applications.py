"""Three third-party applications, tuned whole, then timed with a stopwatch beside a swap made by hand."""

import contextlib
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import numpy as np
import onnxruntime

import perflab
from benchmarks import models
from benchmarks.figure import Figure, trials

Work = Callable[[], Any]
Swap = Callable[[], AbstractContextManager[Any]]
_BUDGET_S = 120
# An engine's idle threads spin for up to a fifth of a second.
_REST_S = 0.2


def measure(scale: float) -> Iterator[Figure]:
    for title, make in APPLICATIONS.items():
        work, by_hand = make()
        with tempfile.TemporaryDirectory() as folder:
            tuned = perflab.tune(work, budget=_BUDGET_S * scale, output=folder)
        swaps = {"plain": contextlib.nullcontext, "tuned": tuned.applied, "by hand": by_hand}
        times, values = _timed(work, swaps, trials(9, scale))
        ours, theirs = (statistics.median(np.divide(times["plain"], times[each])) for each in ("tuned", "by hand"))
        swapped, equal = tuned.tables["models"].query("swapped")["best"], _equal(values["plain"], values["tuned"])
        measured = f"{ours:.2f} with {len(swapped)} swapped; {theirs:.2f} by hand; "
        measured += f"{'equal' if equal else 'different'} answers; tuned in {tuned.meta['wall_s']:.0f} s"
        least = 1.2 if theirs >= 1.3 else 1.0
        # With nothing swapped both sides run the same code, and their ratio is noise.
        is_enough = (ours if len(swapped) else 1.0) >= least
        yield Figure(f"{title}: times as fast", measured, f"at least {least}", equal and is_enough)


def _timed(work: Work, swaps: dict[str, Swap], rounds: int) -> tuple[dict[str, list[float]], dict[str, Any]]:
    times: dict[str, list[float]] = {name: [] for name in swaps}
    values = {}
    for _ in range(rounds):
        for name in random.sample(list(swaps), len(swaps)):
            time.sleep(_REST_S)
            with swaps[name]():
                work()
                began = time.perf_counter()
                values[name] = work()
                times[name].append(time.perf_counter() - began)
    return times, values


def _equal(one: Any, other: Any) -> bool:
    if isinstance(one, np.ndarray):
        return one.shape == other.shape and bool(np.abs(one - other).max() <= 1e-3 * np.abs(one).max())
    return bool(one == other)


def _on_openvino(*sessions: Any) -> Swap:
    import openvino

    def stand_in(session: Any) -> Any:
        compiled = openvino.Core().compile_model(session._model_path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        return lambda names, feed: list(compiled(feed).values())

    stand_ins = {each: stand_in(each) for each in sessions}

    @contextlib.contextmanager
    def swap() -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for session, run in stand_ins.items():
                stack.enter_context(mock.patch.object(session, "run", run))
            yield

    return swap


def _sentence_transformers() -> tuple[Work, Swap]:
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers.modeling_outputs import BaseModelOutput

    encoder, texts = SentenceTransformer(models.MINILM, device="cpu"), models.sentences()[:20]
    session = onnxruntime.InferenceSession(models.minilm())

    def forward(**given: Any) -> Any:
        feed = {each.name: given[each.name].numpy() for each in session.get_inputs()}
        return BaseModelOutput(torch.from_numpy(session.run(None, feed)[0]))

    def work() -> Any:
        return np.stack([encoder.encode(each) for each in texts])

    return work, lambda: mock.patch.object(encoder[0].auto_model, "forward", forward)


def _piper() -> tuple[Work, Swap]:
    from piper import SynthesisConfig

    voice, steady = models.piper_voice(), SynthesisConfig(noise_scale=0, noise_w_scale=0)

    def work() -> Any:
        return np.concatenate([each.audio_float_array for each in voice.synthesize(models.sentences()[1], steady)])

    return work, _on_openvino(voice.session)


def _rapidocr() -> tuple[Work, Swap]:
    from PIL import Image, ImageDraw
    from rapidocr_onnxruntime import RapidOCR

    reader, page = RapidOCR(), Image.new("RGB", (480, 400), "white")
    for place, text in enumerate(models.sentences()[:4]):
        ImageDraw.Draw(page).text((10, 20 + 60 * place), text[:30], "black", font_size=24)
    sessions = reader.text_det.infer.session, reader.text_rec.session.session
    return lambda: [text for _, text, _ in reader(np.array(page))[0]], _on_openvino(*sessions)


APPLICATIONS: dict[str, Callable[[], tuple[Work, Swap]]] = {
    "sentence-transformers": _sentence_transformers,
    "piper-tts": _piper,
    "RapidOCR": _rapidocr,
}
