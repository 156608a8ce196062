"""The models that a profile's code called: their table, and what is worth knowing of how they were called."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from perflab.core import units
from perflab.core.findings import advice, caveats
from perflab.core.frames import TEXT
from perflab.core.machine import usable_cores
from perflab.core.paths import clipped, whole_text, without_home
from perflab.core.result import Result, extended
from perflab.engines.calls import ModelCalls
from perflab.engines.noticing import ModelWatch
from perflab.models.recorded import attach

_TYPES = {"model": TEXT, "engine": TEXT, "calls": "int64", "total_s": "float64", "share": "float64", "shapes": TEXT}
_TYPES |= {"settings": TEXT, "before_s": "float64", "after_s": "float64", "load_s": "float64"}
_NOTABLE_SHARE = 0.1
_UNSAMPLED_END_S = 0.005
_MANY_CALLS = 8
_NEARLY_ALL = 0.8
_MOSTLY = 0.5
_LONGEST_SHAPES = 200
_BACKWARD = ("backward", "grad", "_engine_run_backward")


def _heaviest_first(watch: ModelWatch) -> list[ModelCalls]:
    return sorted((each for each in watch.models if each.calls), key=lambda each: -each.total_s)


def with_models(result: Result, watch: ModelWatch, began: float, ended: float) -> Result:
    """The two moments are those of the recording, by the watch's clock."""
    troubles = caveats("models", *map(without_home, watch.troubles))
    models = _heaviest_first(watch)
    if models:
        first, last = min(each.first for each in models), max(each.last for each in models)
        if result.meta["options"]["mode"] in ("sample", "lines"):
            # Showing a cell's last value is no part of its time, and the samples leave it out.
            ended = max(last, min(ended, began + result.meta["wall_s"] + _UNSAMPLED_END_S))
    elapsed = ended - began
    rows = [
        (
            *(each.name, each.engine, each.calls, each.total_s, each.total_s / elapsed, _shapes(each), _settings(each)),
            *(max(0.0, each.first - began), ended - each.last, each.load_s or np.nan),
        )
        for each in models
    ]
    tables = {"models": pd.DataFrame(rows, columns=list(_TYPES)).astype(_TYPES)}
    meta: dict[str, Any] = {}
    said = []
    if models:
        between = max(0.0, last - first - watch.busy_s)
        parts = {"before_s": max(0.0, first - began), "inside_s": watch.busy_s, "between_s": between}
        meta["models"] = parts | {"after_s": ended - last}
        alone = sum(each.total_s for each in models) * _NEARLY_ALL <= watch.busy_s
        trains = _has_backward(result.frame)
        said = [text for each in models for text in _advice(each, elapsed, alone, trains)]
    result = extended(result, tables, meta)
    # The mode's distortion stays the last.
    result.findings[-1:-1] = [*troubles, *said]
    if models:
        attach(result, models)
    return result


def _advice(model: ModelCalls, elapsed: float, alone: bool, trains: bool) -> Iterator[str]:
    name, description = f"`{model.name}`", model.description
    if model.reloads > 1 and (model.load_s or description.held_bytes):
        cost = f", which took {units.seconds(model.load_s, 2)} ({units.percent(model.load_s / elapsed)})" * bool(
            model.load_s
        )
        yield from advice(
            "loaded in a loop",
            f"{name} was created inside the loop: {model.reloads + 1:,} times for {units.counted(model.calls, 'call')}"
            f"{cost}. Create it once, before the loop.",
        )
    if model.total_s < _NOTABLE_SHARE * elapsed:
        return
    if model.autograd_calls > _MOSTLY * model.calls and not trains:
        guard = "torch.inference_mode()" if model.engine == "torch" else f"{model.engine}.no_grad()"
        mode = " It is in training mode too: call its `eval()`." * ("training mode" in description.states)
        yield from advice(
            "autograd",
            f"{name} ran with autograd on, and no backward pass was seen. To infer, call it under `{guard}`.{mode}",
        )
    yield from advice("threads", *_threads(name, description.settings.threads, alone))
    if (padding := _padding(model)) > _MOSTLY:
        yield from advice(
            "padding",
            f"{units.percent(padding)} of the tokens that {name} got are padding. "
            "Pad only to the longest in each batch, and put inputs of like length together.",
        )
    if model.calls < _MANY_CALLS or _is_stepping(model):
        return
    if model.single_calls >= _NEARLY_ALL * model.calls:
        how = " Its batch size is fixed, so export it with a free one first." * description.fixed_batch
        yield from advice(
            "batch of one",
            f"{name} was called {model.single_calls:,} times with a batch of 1. Larger batches may cost less an item: "
            f"`sweep` with --batch shows by how much.{how}",
        )
    if model.new_shapes >= _NEARLY_ALL * model.calls:
        yield from advice(
            "new shapes",
            f"{name} got a new shape on {model.new_shapes:,} of {model.calls:,} calls. Engines plan memory and choose "
            "kernels for each shape, so padding to a few fixed sizes may pay, most of all on a GPU or when compiled.",
        )


def _threads(name: str, threads: int | None, alone: bool) -> Iterator[str]:
    cores = usable_cores()
    if threads and threads > max(1, round(cores)):
        yield f"{name} has {threads} threads for {cores:g} usable core{'s' * (cores != 1)}. Try fewer."
    elif threads == 1 and cores >= 2 and alone:
        yield f"{name} runs on 1 thread, with {cores:g} cores to use. `run --threads N` shows whether more pay."


def _padding(model: ModelCalls) -> float:
    """By the attention mask or, with none, by the zeros at the end of the ids."""
    real = whole = 0
    for arrays in (model.arrays_of(each.inputs) for each in model.samples):
        tables = {name: each for name, each in arrays.items() if getattr(each, "ndim", 0) == 2}
        if (mask := next((each for name, each in tables.items() if name.endswith("attention_mask")), None)) is not None:
            real, whole = real + int(np.count_nonzero(mask > 0)), whole + mask.size
        elif (ids := next((each for name, each in tables.items() if name.endswith("input_ids")), None)) is not None:
            real, whole = real + int(np.logical_or.accumulate(ids[:, ::-1] != 0, axis=1).sum()), whole + ids.size
    return 1 - real / whole if real else 0.0


def _is_stepping(model: ModelCalls) -> bool:
    """Each call of a decoder or a recurrent model needs the one before, so there is nothing to batch or pad."""
    names = [model.input_name(name) for name, _ in model.ranges]
    keywords = [
        key
        for each in model.samples[:1]
        for key, value in getattr(each.inputs, "kwargs", {}).items()
        if value is not None and not isinstance(value, bool)
    ]
    return any(word in name.lower() for name in (*names, *keywords) for word in ("past", "cache", "state"))


def _has_backward(frame: pd.DataFrame) -> bool:
    return bool((frame["function"].isin(_BACKWARD) & frame["package"].isin(["torch", "paddle"])).any())


def _shapes(model: ModelCalls) -> str:
    """As in `input_ids, attention_mask: 1x(5-37)`."""
    names = defaultdict(list)
    for (name, _), (low, high) in model.ranges.items():
        sizes = "x".join(str(a) if a == b else f"({a}-{b})" for a, b in zip(low, high, strict=True))
        names[sizes or "scalar"].append(model.input_name(name))
    return clipped(
        whole_text("; ".join(f"{', '.join(each)}: {sizes}" for sizes, each in names.items())), _LONGEST_SHAPES
    )


def _settings(model: ModelCalls) -> str:
    own = model.description.settings
    words = [units.counted(own.threads, "thread")] if own.threads else []
    words += [f"level {own.level}"] * bool(own.level) + [f"off {','.join(own.off)}"] * bool(own.off)
    words += [f"{key}={str(value).lower() if isinstance(value, bool) else value}" for key, value in own.options.items()]
    words += [*model.description.states, *["autograd on"] * (model.autograd_calls > _MOSTLY * model.calls)]
    return ", ".join(words) or "defaults"
