"""A transformers model as a module of plain tensors, with inputs that follow from its configuration."""

import contextlib
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from perflab.core.errors import PerflabError, in_brief, missing_extra, summarise
from perflab.engines import pretrained
from perflab.engines.decoding import MASK, POSITIONS, TOKENS, Decoder
from perflab.engines.example import Example, Slot
from perflab.engines.protocol import InputSpec

_BATCH, _SEQUENCE, _PAST, _TOTAL = "batch_size", "sequence_length", "past_sequence_length", "total_sequence_length"
# A tracer takes a size of 1 for a constant, and two equal sizes for one.
_EXAMPLE_SIZES = {_BATCH: 2, _SEQUENCE: 5, _PAST: 3, _TOTAL: 8, "samples": 16_000}
_USUAL_SIDE = 224
_PARTS = ("key", "value")


def import_transformers() -> Any:
    """It is only ever shown folders, so it has no call to go online."""
    try:
        import transformers
        from huggingface_hub import constants
    except ModuleNotFoundError:
        raise missing_extra("A transformers model", "transformers") from None
    constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_OFFLINE = True
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def class_name(config: Path) -> str:
    name = pretrained.architecture_of(pretrained.read_config(config))
    return name if name.isidentifier() and hasattr(import_transformers(), name) else "AutoModel"


def cache_keyword(model: Any) -> str:
    """transformers has two names for it."""
    return "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"


class Cached(torch.nn.Module):  # type: ignore[misc]
    """A causal language model, with its cache as a list of keys and values."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self._cache, self._keyword = model, import_transformers().DynamicCache, cache_keyword(model)
        self._takes_positions = POSITIONS in inspect.signature(model.forward).parameters

    def forward(self, input_ids: Any, attention_mask: Any, position_ids: Any, past: list[Any]) -> dict[str, Any]:
        cache = self._cache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        more = {self._keyword: cache} | ({POSITIONS: position_ids} if self._takes_positions else {})
        outputs = self.model(input_ids, attention_mask=attention_mask, use_cache=True, **more)
        return {"logits": outputs.logits} | _tensors_of(cache, "present")


class NativeDecoder(Decoder):
    """As transformers itself generates. `call` is the model, or its compiled form."""

    def __init__(self, model: Any, call: Any) -> None:
        self._call, self._device, self._keyword = call, model.device, cache_keyword(model)
        self._keeps = "logits_to_keep" in inspect.signature(model.forward).parameters

    def begin(self, batch: int, most: int) -> None:
        self._cache = None

    def feed(self, tokens: Any, kept: int = 1) -> Any:
        more = {self._keyword: self._cache} | ({"logits_to_keep": kept} if self._keeps else {})
        try:
            with torch.inference_mode():
                given = torch.tensor(tokens, device=self._device)
                outputs = self._call(given, use_cache=True, **more)
        except Exception as error:
            raise PerflabError(f"torch can't run the model: {in_brief(summarise(error))}") from error
        self._cache = outputs.past_key_values
        return outputs.logits[:, -kept:].float().cpu().numpy()


def load(config: Path) -> tuple[Any, list[InputSpec]]:
    """In float32, and with none of the repository's own code."""
    described, loader = pretrained.read_config(config), getattr(import_transformers(), class_name(config))
    if loader.__name__ == "AutoModel" and "auto_map" in described:
        raise PerflabError("The model needs its repository's own code, which perflab never runs. Pass it as a module.")
    try:
        model, found = loader.from_pretrained(
            config.parent, dtype=torch.float32, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
    except Exception as error:
        raise PerflabError(f"transformers can't load the model: {in_brief(summarise(error))}") from error
    if missing := sorted(name for name in found["missing_keys"] if "pooler." not in name):
        raise PerflabError(f"The weights lack {missing[0]!r}, which would be made up at random. Check {config.name}.")
    if found["missing_keys"]:
        model.base_model.pooler = None
    model.eval().requires_grad_(False)
    return (
        (Cached(model).eval(), _causal_inputs(model))
        if pretrained.is_causal(described)
        else (model, _inputs(model, config))
    )


def example_for(specs: list[InputSpec]) -> Example:
    shapes = ([dim if isinstance(dim, int) else _EXAMPLE_SIZES[str(dim)] for dim in own.shape or ()] for own in specs)
    arrays = {own.name: np.full(shape, own.name == MASK, own.dtype) for own, shape in zip(specs, shapes, strict=True)}
    past = [Slot(name) for name in arrays if name.startswith("past")]
    kwargs: dict[str, Any] = {name: Slot(name) for name in arrays if not name.startswith("past")}
    return Example((), kwargs | ({"past": past} if past else {}), arrays)


def free_axes(specs: list[InputSpec]) -> dict[str, dict[int, str]]:
    return {each.name: {at: dim for at, dim in enumerate(each.shape or ()) if isinstance(dim, str)} for each in specs}


def weight_bytes(model: Any) -> int:
    """Those read for each token, or 0 where that depends on which experts it takes."""
    if any("experts" in name for name, _ in model.named_modules()):
        return 0
    parts = (part for part in model.modules() if not isinstance(part, torch.nn.Embedding))
    return sum({id(each): each.nbytes for part in parts for each in part.parameters(recurse=False)}.values())


def _tensors_of(cache: Any, prefix: str) -> dict[str, Any]:
    return {
        f"{prefix}.{number}.{part}": tensor
        for number, layer in enumerate(cache.layers)
        for part, tensor in zip(_PARTS, (layer.keys, layer.values), strict=True)
    }


def _causal_inputs(model: Any) -> list[InputSpec]:
    try:
        with torch.no_grad():
            cache = _tensors_of(
                model(torch.zeros(1, 2, dtype=torch.long), use_cache=True).past_key_values, "past_key_values"
            )
        shapes = {name: (_BATCH, each.shape[1], _PAST, each.shape[3]) for name, each in cache.items()}
    except (AttributeError, IndexError):
        raise PerflabError(f"{type(model).__name__} keeps no cache of keys and values, as perflab needs.") from None
    context = pretrained.context_of(model.config.to_dict())
    return [
        _tokens(model),
        InputSpec(MASK, "int64", (_BATCH, _TOTAL)),
        InputSpec(POSITIONS, "int64", (_BATCH, _SEQUENCE), limit=context),
        *(InputSpec(name, "float32", shape) for name, shape in shapes.items()),
    ]


def _tokens(model: Any) -> InputSpec:
    vocabulary, context = model.get_input_embeddings().num_embeddings, pretrained.context_of(model.config.to_dict())
    return InputSpec(TOKENS, "int64", (_BATCH, _SEQUENCE), limit=vocabulary, longest=context)


def _inputs(model: Any, config: Path) -> list[InputSpec]:
    taken, name = inspect.signature(model.forward).parameters, model.main_input_name
    if name == TOKENS and "pixel_values" not in taken:
        has_segments = "token_type_ids" in taken and getattr(model.config, "type_vocab_size", 0) > 1
        others = [MASK] * (MASK in taken) + ["token_type_ids"] * has_segments
        return [_tokens(model), *(InputSpec(each, "int64", (_BATCH, _SEQUENCE)) for each in others)]
    if name == "pixel_values" and TOKENS not in taken:
        channels = getattr(model.config, "num_channels", 3)
        return [InputSpec(name, "float32", (_BATCH, channels, *_sides(model.config, config)))]
    if name == "input_values":
        return [InputSpec(name, "float32", (_BATCH, "samples"))]
    raise PerflabError(
        f"The configuration doesn't say what {type(model).__name__} takes. Load it yourself, and pass the module "
        "with --inputs."
    )


def _sides(own: Any, config: Path) -> tuple[int, int]:
    """What its preprocessor makes goes before what it was trained on."""
    steps: Mapping[str, Any] = {}
    with contextlib.suppress(PerflabError):
        steps = pretrained.read_config(config.with_name(pretrained.PREPROCESSOR))
    crop = steps.get("do_center_crop", True) and steps.get("crop_size")
    size = crop or steps.get("size") or getattr(own, "image_size", _USUAL_SIDE)
    if isinstance(size, Mapping):
        size = (size["height"], size["width"]) if "height" in size else size.get("shortest_edge", _USUAL_SIDE)
    height, width = np.broadcast_to(size, 2).tolist()
    return height, width
