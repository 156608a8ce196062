"""Calling torch modules on examples, and reading what they return."""

import contextlib
import dataclasses
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from perflab.conversion.borrowing import attributes_restored
from perflab.engines.example import Example


@contextlib.contextmanager
def borrow(model: Any) -> Iterator[None]:
    owners = _modules_of(model)
    buffers = [(buffer, buffer.clone()) for owner in owners for buffer in owner.buffers()]
    with attributes_restored(part for owner in owners for part in owner.modules()):
        for owner in owners:
            owner.eval()
        try:
            yield
        finally:
            for buffer, value in buffers:
                if not torch.equal(buffer, value):
                    buffer.data.copy_(value)


def as_module(model: Any) -> Any:
    """The module itself, or one that calls the function and holds the modules that it uses."""
    if isinstance(model, torch.nn.Module):
        return getattr(model, "_orig_mod", model)

    class Function(torch.nn.Module):  # type: ignore[misc]
        def forward(self, *args: object, **kwargs: object) -> Any:
            return model(*args, **kwargs)

    holder = Function()
    holder.parts = torch.nn.ModuleList(_modules_of(model))
    return holder.eval()


def device_in(module: Any) -> Any:
    return next((tensor.device for tensor in (*module.parameters(), *module.buffers())), torch.device("cpu"))


def arguments(example: Example, arrays: Mapping[str, Any], device: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return example.fill({name: torch.tensor(array, device=device) for name, array in arrays.items()})


def named_tensors(value: Any, name: str = "") -> dict[str, Any]:
    """The tensors in tuples, dicts and the output objects of Hugging Face. Caches and the like are left out."""
    if isinstance(value, torch.Tensor):
        return {name or "output": value}
    if dataclasses.is_dataclass(value) and not isinstance(value, Mapping):
        value = vars(value)
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        items = [(f"{name}_{key}" if name else str(key), item) for key, item in value.items()]
    else:
        parts = value if isinstance(value, tuple | list) else ()
        items = [(f"{name or 'output'}_{index}", item) for index, item in enumerate(parts)]
    return {key: tensor for label, item in items for key, tensor in named_tensors(item, label).items()}


def as_arrays(value: Any) -> dict[str, Any]:
    tensors = {name: tensor.detach().cpu() for name, tensor in named_tensors(value).items()}
    return {
        name: (each.float() if each.dtype == torch.bfloat16 else each).numpy().copy() for name, each in tensors.items()
    }


@contextlib.contextmanager
def plain_outputs(module: Any) -> Iterator[None]:
    """Meanwhile the module returns only tensors, in containers that a program can be loaded without."""

    def simplify(module: object, inputs: object, value: object) -> object:
        return value if _is_plain(value) else named_tensors(value)

    with module.register_forward_hook(simplify):
        yield


def _is_plain(value: Any) -> bool:
    if type(value) in (tuple, list, dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, torch.Tensor)


def _modules_of(model: Any) -> list[Any]:
    found = [model, getattr(model, "__self__", None)]
    if inspect.isfunction(model):
        names = inspect.getclosurevars(model)
        found += [*names.nonlocals.values(), *names.globals.values()]
    return [each for each in found if isinstance(each, torch.nn.Module)]
