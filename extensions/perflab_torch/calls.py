"""Calling a model again and again on the same inputs, though it may change them."""

import hashlib
import io
from collections.abc import Callable
from typing import Any

import cloudpickle
import torch

from perflab.core.errors import PerflabError, in_brief, summarise

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class RepeatedCall:
    """If the first call changes its arguments, as one with a cache does, each later call gets new ones from `make`."""

    def __init__(self, model: Callable[..., object], make: Callable[[], Arguments]) -> None:
        self._model, self._make = model, make
        self._arguments = make()
        self._original = _digest(self._arguments)
        self._changes: bool | None = None
        self._used = False

    def __call__(self) -> object:
        if self._used:
            self.prepare()
        self._used = self._changes is not False
        args, kwargs = self._arguments
        try:
            with torch.inference_mode():
                return self._model(*args, **kwargs)
        except Exception as error:
            raise PerflabError(f"torch can't run the model: {in_brief(summarise(error))}") from error

    def prepare(self) -> None:
        """Do now what the next call would have to do first."""
        if self._used and self._changes is None:
            self._changes = self._original is None or _digest(self._arguments) != self._original
        if self._used and self._changes:
            self._arguments = self._make()
        self._used = False


class _Digester(cloudpickle.Pickler):  # type: ignore[misc]
    def persistent_id(self, value: object) -> str | None:
        if not isinstance(value, torch.Tensor):
            return None
        data = value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
        return f"{value.shape} {value.stride()} {hashlib.sha256(data).hexdigest()}"


def _digest(arguments: Arguments) -> bytes | None:
    try:
        _Digester(stream := io.BytesIO()).dump(arguments)
    except Exception:
        return None
    return hashlib.sha256(stream.getbuffer()).digest()
