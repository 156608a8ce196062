"""One spoilt layer in a real model, with every name changed: does `layers` name it?"""

import contextlib
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

import perflab
from benchmarks.figure import Figure, trials
from benchmarks.seeded import faults
from benchmarks.seeded.subjects import Subject, plain_outputs, subjects
from tests.support.graphs import renamed

_MODELS = ("ResNet-50", "DINOv2", "Piper", "MiniLM", "reranker")
# A fault counts if it moves the answer by this share of its length.
_LEAST_EFFECT = 1e-3


def measure(scale: float) -> Iterator[Figure]:
    rng, missed, count = np.random.default_rng(1), [], 0
    with tempfile.TemporaryDirectory() as folder:
        for subject in itertools.islice((each for each in subjects() if each.name in _MODELS), len(_MODELS)):
            for model, spoilt, what in itertools.islice(_spoilt(subject, rng), trials(10, scale)):
                onnx.save(renamed(model), file := Path(folder, "spoilt.onnx"))
                first = perflab.layers(subject.file, file, inputs=subject.real).meta["first"]
                count += 1
                missed += [f"{subject.name}, {what}"] * (first not in spoilt)
    named = f"{count - len(missed)} of {count}" + "".join(f"; not {each}" for each in missed)
    yield Figure("the spoilt layer is named", named, "at least 49 of 50", len(missed) <= count / 50)


def _spoilt(subject: Subject, rng: np.random.Generator) -> Iterator[tuple[onnx.ModelProto, set[str], str]]:
    """Each with the tensors that the spoilt node makes. One that only computes a constant counts as its readers'."""
    original, answer = onnx.load(subject.file), subject.answer(plain_outputs(subject.file, subject.real))
    for kind in itertools.cycle(faults.KINDS):
        (model := onnx.ModelProto()).CopyFrom(original)
        # A fault may have no place in this model, or keep it from running.
        with contextlib.suppress(Exception):
            what = kind(model, rng)
            moved = np.linalg.norm(subject.answer(plain_outputs(model.SerializeToString(), subject.real)) - answer)
            if len(model.graph.node) != len(original.graph.node) or not moved > _LEAST_EFFECT * np.linalg.norm(answer):
                continue
            yield model, _first_touched(original.graph, model.graph), what


def _first_touched(was: onnx.GraphProto, now: onnx.GraphProto) -> set[str]:
    changed = {a.name for a, b in zip(was.initializer, now.initializer, strict=True) if a != b}
    live, touched = {value.name for value in was.input}, set[str]()
    for before, after in zip(was.node, now.node, strict=True):
        is_touched = before != after or not changed.isdisjoint(before.input)
        if live.isdisjoint(before.input):
            changed.update(before.output if is_touched else ())
        else:
            live.update(before.output)
            touched.update(before.output if is_touched else ())
    return touched
