"""An output as one array, whether the engine gave a tensor, a sequence or a map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from perflab.accuracy.rounding import is_floating


@dataclass(frozen=True)
class Tensor:
    """`keys` are those of the maps that make its last axis. `parts` are the shapes of a sequence laid end to end."""

    array: Any
    keys: tuple[Any, ...] | None = None
    parts: tuple[Any, ...] | None = None

    @property
    def holds_labels(self) -> bool:
        """Integers, booleans and text are equal or not. No label is nearer to one than to another."""
        return not is_floating(self.array) and self.array.dtype.kind != "c"

    @property
    def numbers(self) -> Any:
        return self.array.astype(np.complex128 if self.array.dtype.kind == "c" else np.float64)

    def unlike(self, other: "Tensor") -> str:
        """How the other's form differs from this one's, if it does."""
        if self.array.shape != other.array.shape:
            return f"in shape: {_shape(other.array.shape)} against {_shape(self.array.shape)}"
        if None not in (self.keys, other.keys) and self.keys != other.keys:
            return "in its keys"
        return "in the shapes of its parts" if self.parts != other.parts else ""

    def place(self, index: Sequence[int]) -> str:
        words = [str(int(each)) for each in index]
        words[-1:] = [repr(self.keys[index[-1]])] if self.keys else words[-1:]
        return f"[{', '.join(words)}]"


def as_tensor(value: Any) -> Tensor:
    if value is None:
        return Tensor(np.empty(0), parts=())
    if isinstance(value, Mapping):
        keys = tuple(sorted(value, key=lambda key: (str(type(key)), key)))
        whole = as_tensor([value[key] for key in keys])
        return Tensor(whole.array, keys) if whole.array.ndim == 1 and whole.parts is None else _joined([whole], keys)
    if not isinstance(value, list | tuple) or all(isinstance(each, int | float | str) for each in value):
        return Tensor(np.asarray(value))
    items = [as_tensor(each) for each in value]
    if len({(each.array.shape, each.keys, each.parts) for each in items}) == 1 and items[0].parts is None:
        return Tensor(np.stack([each.array for each in items]), items[0].keys)
    return _joined(items, None)


def _joined(items: list[Tensor], keys: tuple[Any, ...] | None) -> Tensor:
    parts = (keys, *((each.array.shape, each.keys, each.parts) for each in items))
    return Tensor(np.concatenate([each.array.ravel() for each in items]), parts=parts)


def _shape(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape)) or "a scalar"
