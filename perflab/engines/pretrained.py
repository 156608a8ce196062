"""A transformers model on disk: a folder with a configuration, which is its main file, and safetensors weights.

Nothing here imports transformers, so a model that can't be run is refused at once.
"""

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.files import read_json

PRETRAINED = "transformers"
CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
REPOSITORY = re.compile(
    r"(?:(?P<type>model|dataset|space|kernel)s/)?+(?!buckets/)(?P<repository>[^/@]+/[^/@]+)"
    r"(?:@(?P<revision>(?>refs/pr/\d+|refs/convert/[\w.-]+|[^/]+)))?"
)
_CONTEXTS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "n_ctx")

Config = Mapping[str, Any]


def find_config(path: Path) -> Path | None:
    """The main file that a folder or a configuration stands for. An address on the hub stands for itself."""
    scheme, _, rest = path.as_posix().partition("/")
    if scheme.lower() == "hf:":
        return path if REPOSITORY.fullmatch(rest.removesuffix(f"/{CONFIG}")) else None
    file = path / CONFIG if os.path.isdir(path) else path
    return file if file.name == CONFIG and is_config(file) else None


def is_config(file: Path) -> bool:
    with contextlib.suppress(OSError, ValueError):
        if file.is_file():
            with file.open("rb") as stream:
                return b'"model_type"' in stream.read(10**6).replace(b"\0", b"")
    return False


def is_pretrained(model: object) -> bool:
    """Of a model that has been located."""
    return isinstance(model, Path) and model.name == CONFIG and find_config(model) is not None


def read_config(file: Path) -> Config:
    if not isinstance(config := read_json(file), dict):
        raise PerflabError(f"{file.name!r} must hold an object with keys, not a {type(config).__name__}.")
    return config


def architecture_of(config: Config) -> str:
    return str(next(iter(config.get("architectures") or ()), ""))


def is_causal(config: Config) -> bool:
    return architecture_of(config).endswith(("ForCausalLM", "LMHeadModel"))


def context_of(config: Config) -> int | None:
    """The most tokens that it takes."""
    return next((config[key] for key in _CONTEXTS if isinstance(config.get(key), int)), None)


def require_supported(config: Config) -> None:
    kind = architecture_of(config) or config.get("model_type")
    if config.get("is_encoder_decoder"):
        raise PerflabError(
            f"{kind} is an encoder-decoder, which perflab takes neither by name nor for `generate`. "
            "Load it yourself, and pass its encoder or its decoder as a module, with --inputs."
        )
    if config.get("quantization_config"):
        raise PerflabError(f"This {kind} is a quantised checkpoint. Name the float one, and `quantize` that.")


def require_room(config: Config, stored_bytes: int) -> None:
    """Weights are widened to float32 as they load."""
    # A worker in another environment imports this module, and may have no psutil.
    from perflab.core.machine import MEMORY_HEADROOM, free_memory

    needed = stored_bytes * (2 if str(config.get("dtype") or config.get("torch_dtype")).endswith("16") else 1)
    if MEMORY_HEADROOM * needed > (free := free_memory()):
        raise PerflabError(
            f"The model is too large for memory: its weights take {units.size(needed)} in float32, and "
            f"{units.size(free)} is free. Take a smaller model, or an ONNX file that is quantised."
        )


def shard_names(index: Path) -> list[str]:
    shards = read_config(index).get("weight_map")
    names = sorted(set(map(str, shards.values()))) if isinstance(shards, dict) else []
    if not names or not all(re.fullmatch(r"[\w.-]+\.safetensors", name) for name in names):
        raise PerflabError(f"{index.name!r} must name safetensors files that lie beside it, under 'weight_map'.")
    return names


def files_beside(config: Path) -> list[Path]:
    """Those that make the model: its weights, and what says how large its images are."""
    index = config.with_name(INDEX)
    names = [INDEX, *shard_names(index)] if index.is_file() and not config.with_name(WEIGHTS).exists() else [WEIGHTS]
    if missing := [name for name in names if not config.with_name(name).is_file()]:
        raise PerflabError(
            f"There is no {missing[0]!r} in {config.parent.name!r}. perflab reads weights only as safetensors, since "
            "a pickle can run code. Save them with save_pretrained, or name an ONNX file."
        )
    return [file for name in (*names, PREPROCESSOR) if (file := config.with_name(name)).is_file()]


def require_loadable(config: Path) -> None:
    require_supported(described := read_config(config))
    require_room(described, sum(each.stat().st_size for each in files_beside(config)))
