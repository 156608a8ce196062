"""Language models: against transformers' tokens, onnxruntime-genai's loop, the memory's limit, and under a limit."""

import contextlib
import json
import math
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np
from scipy import stats

import perflab
from benchmarks import real_data
from benchmarks.figure import Figure, trials
from benchmarks.outside import Ratio, Timings
from perflab.engines.protocol import Settings
from perflab.engines.registry import find_engine
from perflab.engines.server import WorkerServer
from perflab.workloads.generation import Generation

_SMOL, _GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"
_PROMPT, _NEW, _THREADS = 64, 48, 2
_FLOAT, _INT4 = "float32", "int4"
_VARIANTS = {
    "eager": {},
    _FLOAT: {"engine": "onnxruntime"},
    _INT4: {"engine": "onnxruntime", "on": ["quantize_int4"]},
}
# onnxruntime's threads spin for about 60 ms after a call.
_PAUSE_S, _PAIRS = 0.15, 4


def measure(scale: float) -> Iterator[Figure]:
    import transformers

    for name in (_GPT2, _SMOL):
        title, tokenizer = name.partition("/")[2], transformers.AutoTokenizer.from_pretrained(name)
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
        stream = tokenizer(" ".join(real_data.sentences(30)))["input_ids"]
        prompts = [stream[start : start + _PROMPT] for start in range(0, 4 * _PROMPT, _PROMPT)]
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            limit = {"metric": "top1", "tolerance": 0.99, "threads": _THREADS}
            result = perflab.generate(f"hf://{name}", _VARIANTS, prompts, _NEW, 30 * scale, **limit)
            yield _same_tokens(title, result, model, prompts)
            yield from _of_the_race(title, result.frame.set_index("variant"), name == _SMOL)
            if name == _SMOL:
                file = perflab.convert(f"hf://{name}", output="smol/model.onnx").meta["output"]
                yield _against_genai(Path(file), prompts[0], trials(10, scale))
                yield from _quantized(file, model, tokenizer, scale)


def _same_tokens(title: str, result: perflab.Result, model: Any, prompts: list[list[int]]) -> Figure:
    import torch

    texts = result.tables["texts"]
    ours = [list(map(int, each.split())) for each in texts.loc[texts["variant"] == _FLOAT, "tokens"]]
    options = {"max_new_tokens": _NEW, "do_sample": False, "eos_token_id": None, "pad_token_id": 0}
    rows = (torch.tensor([each]) for each in prompts)
    theirs = [model.generate(each, attention_mask=torch.ones_like(each), **options)[0, _PROMPT:] for each in rows]
    same, count = int(np.equal(ours, theirs).sum()), np.size(ours)
    return Figure(f"{title}: float32's tokens that are transformers' own", f"{same} of {count}", "all", same == count)


def _of_the_race(title: str, rows: Any, has_targets: bool) -> Iterator[Figure]:
    rates = rows["tokens_per_s"]
    said = (f"{name}: {row.ttft_s * 1e3:.0f} ms, {row.tokens_per_s:.0f}" for name, row in rows.iterrows())
    yield Figure(f"{title}: the first token, and tokens a second", "; ".join(said))
    plain, small = rows.loc[_FLOAT], rows.loc[_INT4]
    limit = f" ({plain.token_bytes * rates[_FLOAT] / 1e9:.0f} of {plain.memory_bytes_per_s / 1e9:.0f} GB/s)"
    for measure, value, least, more in (
        ("float32's decoding over the memory's limit", plain.bandwidth_share, 0.8, limit),
        (
            "decoding, float32 over torch's eager",
            1 / plain.ratio,
            2,
            f" ({1 / plain.ratio_high:.2f} to {1 / plain.ratio_low:.2f})",
        ),
        ("decoding, int4 over float32", plain.ratio / small.ratio, 1.8, f", with {small.top1_agreement:.0%} agreement"),
    ):
        target = (f"at least {least}", bool(value >= least)) if has_targets else ()
        yield Figure(f"{title}: {measure}", f"{value:.2f}{more}", *target)


def _against_genai(file: Path, prompt: list[int], loads: int) -> Figure:
    """Each load has its own luck with the memory, so the interval is over loads."""
    logs = [_log_ratio(file, prompt) for _ in range(loads)]
    reach = stats.t.ppf(0.975, loads - 1) * stdev(logs) / math.sqrt(loads)
    ratio, title = Ratio(*(math.exp(fmean(logs) + each) for each in (0, -reach, reach))), "onnxruntime-genai's loop"
    return Figure(f"SmolLM2: tokens a second over {title}", str(ratio), "at least 0.95", ratio.value >= 0.95)


def _log_ratio(file: Path, prompt: list[int]) -> float:
    import onnxruntime_genai as genai

    (server := WorkerServer()).start(find_engine())
    server.load(file, Settings(threads=_THREADS))
    (ours := Generation(server.decoder_spec(file), [(0, np.array([prompt]))], _NEW)).start(server)
    config = genai.Config(str(file.parent))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": _THREADS}}}}))
    model = genai.Model(config)

    def theirs() -> float:
        (options := genai.GeneratorParams(model)).set_search_options(
            max_length=_PROMPT + _NEW, min_length=_PROMPT + _NEW
        )
        (generator := genai.Generator(model, options)).append_tokens(prompt)
        generator.generate_next_token()
        began = time.perf_counter()
        for _ in range(_NEW - 1):
            generator.generate_next_token()
        return time.perf_counter() - began

    logs, sides = [], [(1, theirs), (-1, lambda: sum(ours.turn(0, True)[1].times))]
    for pair in range(_PAIRS + 1):
        logs.append(sum(time.sleep(_PAUSE_S) or sign * math.log(run()) for sign, run in sides[:: (-1) ** pair]))
    return fmean(logs[1:])


def _quantized(file: str, model: Any, tokenizer: Any, scale: float) -> Iterator[Figure]:
    texts = [" ".join(each.split()[:12]) for each in real_data.sentences(100)]
    given, unseen = texts[:60], tokenizer(texts[60:])["input_ids"]
    result = perflab.quantize(
        f"hf://{_SMOL}", prompts=given, tolerance=0.1, budget=120 * scale, output="small/model.onnx"
    )
    title, target = "SmolLM2: `quantize` at 90% agreement, times as fast as float32", "at least 1.5"
    if not result.meta["output"]:
        yield Figure(title, "nothing was written", target, False)
        return
    (server := WorkerServer()).start(find_engine())
    plain = server.generation_recipe(Path(file), Settings(), file, server.decoder_spec(Path(file)))
    np.savez("inputs.npz")
    whole = f"\nrun = lambda inputs: [generate({unseen[0]}, {_NEW})]"
    timings = Timings({"small": result.meta["code"] + whole, _FLOAT: f"{plain}{whole}"}, trials(5, scale), 4)
    gain, agreement = timings.ratio(_FLOAT, "small"), _agreement(result.meta["output"], model, unseen)
    measured = f"{gain}, with {agreement:.1%} agreement, in {result.meta['wall_s']:.0f} s: {result.meta['candidate']}"
    yield Figure(title, measured, target, gain.value >= 1.5 and agreement >= 0.9)


def _agreement(file: str, model: Any, prompts: list[list[int]], count: int = 32) -> float:
    import onnxruntime
    import torch

    session, same = onnxruntime.InferenceSession(file), []
    empty = {each.name: np.zeros((1, each.shape[1], 0, each.shape[3]), "float32") for each in session.get_inputs()[2:]}
    options = {"max_new_tokens": count, "do_sample": False, "eos_token_id": None, "pad_token_id": 0}
    for prompt in map(torch.tensor, prompts):
        tokens = model.generate(prompt[None], attention_mask=torch.ones_like(prompt[None]), **options).numpy()
        feed = {"input_ids": tokens[:, :-1], "attention_mask": np.ones_like(tokens[:, :-1])}
        same.append(session.run(["logits"], feed | empty)[0][0, -count:].argmax(-1) == tokens[0, -count:])
    return float(np.mean(same))
