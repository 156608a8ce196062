"""The models, each with real data and with what its user would call the answer. Exports are kept in build/models."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import torch
import transformers
from huggingface_hub import hf_hub_download
from matplotlib import cbook
from PIL import Image
from scipy import signal

from benchmarks import models

FOLDER = Path("build/models")
QUESTIONS = ["How long do cats sleep?", "Which river runs through the old part of the city?", "Is it raining?"]
REPLIES = ["Most of them sleep for about fifteen hours a day.", "The train left at noon.", "Yes, since the morning."]
# "Hello world, this is a test", in Piper's phonemes.
PHONEMES = [
    20,
    59,
    24,
    120,
    27,
    100,
    3,
    35,
    120,
    62,
    122,
    24,
    17,
    8,
    3,
    41,
    74,
    31,
    3,
    74,
    38,
    3,
    50,
    3,
    32,
    120,
    61,
    31,
    32,
]
Feed = dict[str, Any]


@dataclass(frozen=True)
class Subject:
    """`answer` picks from outputs on `real`. `shapes` are for generated inputs. A lossy file has an `exact` one."""

    name: str
    file: Path
    real: Feed
    answer: Callable[[list[Any]], Any] = lambda outputs: outputs[0]
    shapes: dict[str, Any] | None = None
    exact: Path | None = None


def plain_outputs(model: Path | bytes, feed: Feed) -> list[Any]:
    options = ort.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL, 4
    return list(ort.InferenceSession(model, options).run(None, feed))


def subjects() -> Iterator[Subject]:
    photos = {"pixel_values": _photos()}
    file = export("microsoft/resnet-50", "AutoModelForImageClassification", photos)
    yield Subject("ResNet-50", file, photos, lambda outputs: _centred(outputs[0]))
    yield Subject("DINOv2", export("facebook/dinov2-small", "AutoModel", photos), photos)
    yield Subject("Piper", models.piper(), _phonemes(), shapes={"input": (1, 32)})
    speech = {"input_features": _speech()}
    yield Subject("Whisper's encoder", export("openai/whisper-tiny", "AutoModel", speech, "encoder"), speech)
    pairs, short = _tokens("sentence-transformers/all-MiniLM-L6-v2", QUESTIONS, REPLIES), {"input_ids": (1, 32)}
    real = pairs["attention_mask"] == 1
    yield (minilm := Subject("MiniLM", models.minilm(), pairs, lambda outputs: outputs[0][real], short))
    int8 = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"))
    yield replace(minilm, name="MiniLM int8", file=int8, exact=minilm.file)
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    yield Subject("reranker", export(name, "AutoModelForSequenceClassification", pairs), pairs, shapes=short)
    name = "distilbert/distilgpt2"
    text = _tokens(name, REPLIES)
    file = export(name, "AutoModelForCausalLM", text, use_cache=False)
    yield Subject("DistilGPT2", file, text, lambda outputs: _centred(outputs[0][text["attention_mask"] == 1]), short)


def _centred(logits: Any) -> Any:
    return logits - logits.mean(axis=-1, keepdims=True)


def _tokens(name: str, *texts: list[str]) -> Feed:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return dict(tokenizer(*texts, padding=True, return_tensors="np"))


def _photos() -> Any:
    photo = Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    crops = [photo.crop(box).resize((224, 224)) for box in ((0, 0, 512, 512), (100, 300, 400, 600))]
    pixels = (np.array(crops) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return pixels.transpose(0, 3, 1, 2).astype(np.float32)


def _phonemes() -> Feed:
    """Padded, as in a batch, and spoken a little slowly."""
    ids = [1, 0, *(each for phoneme in PHONEMES for each in (phoneme, 0)), 2]
    scales = np.array([0, 1.1, 0], np.float32)
    return {"input": np.array([ids + [0] * 8]), "input_lengths": np.array([len(ids)]), "scales": scales}


@functools.cache
def _speech() -> Any:
    sound = signal.resample_poly(plain_outputs(models.piper(), _phonemes())[0].ravel(), 320, 441)
    extractor = transformers.AutoFeatureExtractor.from_pretrained("openai/whisper-tiny")
    return extractor(sound, sampling_rate=16000, return_tensors="np")["input_features"].astype(np.float32)


def export(name: str, kind: str, example: Feed, part: str = "", **options: object) -> Path:
    if (path := FOLDER / f"{name.rpartition('/')[2]}.onnx").exists():
        return path
    network = getattr(transformers, kind).from_pretrained(name, attn_implementation="eager", **options).eval()
    tensors = {key: torch.tensor(np.concatenate([value, value])) for key, value in example.items()}
    free = {key: {0: "batch"} | ({1: "length"} if each.ndim == 2 else {}) for key, each in tensors.items()}
    program = torch.onnx.export(network.get_submodule(part), kwargs=tensors, dynamic_shapes=free, verbose=False)
    FOLDER.mkdir(parents=True, exist_ok=True)
    program.save(path, external_data=False)
    return path
