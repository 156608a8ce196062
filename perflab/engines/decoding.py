"""Running a language model a few tokens at a time, with its key-value cache. It needs nothing but NumPy."""

import abc
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from perflab.core.errors import PerflabError

TOKENS, MASK, POSITIONS = "input_ids", "attention_mask", "position_ids"
# The other inputs that perflab knows how to fill.
_HAS_PAST, _PLACES, _KEPT = "use_cache_branch", "cache_position", ("num_logits_to_keep", "logits_to_keep")
KNOWN = (TOKENS, MASK, POSITIONS, _HAS_PAST, _PLACES, *_KEPT)
PAST = re.compile(r"past_key_values|past")


@dataclass(frozen=True)
class Past:
    """One input of the cache. In its `shape`, the first None is the batch, and the second the tokens so far."""

    name: str
    dtype: str
    shape: tuple[int | None, ...]

    def sizes(self, batch: int, length: int) -> tuple[int, ...]:
        free = iter((batch, length))
        return tuple(next(free) if size is None else size for size in self.shape)


@dataclass(frozen=True)
class DecoderSpec:
    """What a language model takes: its other `inputs` with their dtypes, and the `pasts`, of which it may have none.

    `weight_bytes` are read for each token, or 0 if that is unknown. `in_place` says that the model can add to a cache
    that has room to spare. The `vocabulary` and the `context` are limits, where the model shows them.
    """

    inputs: Mapping[str, str]
    pasts: Sequence[Past]
    weight_bytes: int = 0
    in_place: bool = False
    vocabulary: int | None = None
    context: int | None = None

    def cache_bytes(self, batch: int, length: int) -> int:
        return sum(math.prod(each.sizes(batch, length)) * np.dtype(each.dtype).itemsize for each in self.pasts)

    def empty_cache(self, batch: int, length: int = 0) -> dict[str, Any]:
        return {each.name: np.zeros(each.sizes(batch, length), each.dtype) for each in self.pasts}

    def feed(self, tokens: Any, earlier: int, kept: int = 1) -> dict[str, Any]:
        """All inputs but the cache, for `tokens` that follow so many."""
        batch, total = len(tokens), earlier + tokens.shape[1]
        # This is between two tokens, so only what the model takes is made.
        makers: dict[str, Callable[[], Any]] = {
            TOKENS: lambda: tokens,
            MASK: lambda: np.ones((batch, total), np.int64),
            POSITIONS: lambda: [range(earlier, total)] * batch,
            _PLACES: lambda: range(earlier, total),
            _HAS_PAST: lambda: [earlier > 0],
        }
        return {
            name: np.asarray(kept if name in _KEPT else makers[name](), dtype, "C")
            for name, dtype in self.inputs.items()
        }

    def first_feed(self, tokens: Any) -> dict[str, Any]:
        return self.feed(tokens, 0) | self.empty_cache(len(tokens))

    def outputs(self, names: Sequence[str]) -> tuple[str, list[str]]:
        """Among the model's outputs, the logits, and the one that follows each past."""
        logits = "logits" if "logits" in names else names[0]
        presents = [PAST.sub("present", each.name, count=1) for each in self.pasts]
        if not set(presents) <= set(names):
            presents = [name for name in names if name != logits]
        if len(presents) != len(self.pasts):
            raise PerflabError(
                f"The model has {len(self.pasts)} inputs for its cache, and no output that goes with each."
            )
        return logits, presents


class Decoder(abc.ABC):
    """A loaded language model, and the cache of one generation."""

    @abc.abstractmethod
    def begin(self, batch: int, most: int) -> None:
        """Empty the cache. Up to `most` tokens will be fed in each row."""

    @abc.abstractmethod
    def feed(self, tokens: Any, kept: int = 1) -> Any:
        """From more tokens, by row, to the logits of the last `kept`, or of fewer if the model gives no more."""


class GraphDecoder(Decoder):
    """The cache goes out and comes back in as arrays. A model with none is given all the tokens each time."""

    def __init__(self, spec: DecoderSpec, outputs: Callable[[Mapping[str, Any]], Mapping[str, Any]]) -> None:
        self._spec, self._outputs = spec, outputs
        self._names: tuple[str, list[str]] | None = None

    def begin(self, batch: int, most: int) -> None:
        self._cache, self._tokens = self._spec.empty_cache(batch), np.zeros((batch, 0), np.int64)

    def feed(self, tokens: Any, kept: int = 1) -> Any:
        spec, earlier = self._spec, self._tokens.shape[1] * bool(self._spec.pasts)
        self._tokens = np.concatenate([self._tokens, tokens], 1)
        outputs = self._outputs(spec.feed(self._tokens[:, earlier:], earlier, kept) | self._cache)
        logits, presents = self._names = self._names or spec.outputs(list(outputs))
        self._cache = {each.name: outputs[name] for each, name in zip(spec.pasts, presents, strict=True)}
        return last_logits(outputs[logits], kept)


def last_logits(logits: Any, kept: int) -> Any:
    return logits[:, None] if logits.ndim == 2 else logits[:, -kept:]
