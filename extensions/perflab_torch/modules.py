"""Calling torch modules on examples, and reading what they return."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from perflab.accuracy.rounding import coarsest
from perflab.conversion.borrowing import attributes_restored, copier, named_leaves, objects_used, of_type
from perflab.core.errors import PerflabError
from perflab.engines.example import Example


@contextlib.contextmanager
def borrow(model: Any) -> Iterator[None]:
    owners = _modules_of(model)
    for owner in owners:
        require_usable(owner)
    tensors = [each for owner in owners for each in (*owner.parameters(), *owner.buffers()) if _is_dense(each)]
    copy = copier(sum(each.nbytes for each in tensors))
    copies = [(each, copy(_bytes_of(each))) for each in tensors]
    with attributes_restored(part for owner in owners for part in owner.modules()):
        for owner in owners:
            owner.eval()
        try:
            yield
        finally:
            for tensor, value in copies:
                if not np.array_equal(_bytes_of(tensor), value):
                    tensor.data.copy_(torch.tensor(value).view(tensor.dtype).view(tensor.shape))


def _bytes_of(tensor: Any) -> Any:
    """NumPy lacks some of torch's dtypes."""
    return tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()


def require_usable(module: Any) -> None:
    if isinstance(module, torch.jit.ScriptModule):
        raise PerflabError("torch can't export a TorchScript module. Pass the module that it was made from.")
    if any(map(torch.nn.parameter.is_lazy, (*module.parameters(), *module.buffers()))):
        raise PerflabError("The module has lazy layers whose weights don't exist yet. Call it once, and try again.")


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
    return example.fill({name: as_tensor(array, device) for name, array in arrays.items()})


def with_free_axes(
    module: Any, example: Example, axes: Mapping[str, Mapping[int, str]]
) -> tuple[tuple[Any, ...], dict[str, Any], Callable[[], Any]]:
    """The arguments, and a function for their dynamic shapes as torch wants them, to be called in `named_keywords`."""
    tensors = {name: torch.tensor(array, device=device_in(module)) for name, array in example.arrays.items()}
    shapes, (args, kwargs) = torch.export.ShapesCollection(), example.fill(tensors)
    for name, own in axes.items():
        shapes[tensors[name]] = dict.fromkeys(own, torch.export.Dim.DYNAMIC)
    return args, kwargs, lambda: shapes.dynamic_shapes(module, args, kwargs) if axes else None


def export(module: Any, example: Example, axes: Mapping[str, Mapping[int, str]]) -> Any:
    args, kwargs, dynamic = with_free_axes(module, example, axes)
    with named_keywords(module, kwargs), plain_outputs(module):
        return torch.export.export(module, args, kwargs, dynamic_shapes=dynamic())


def as_tensor(array: Any, device: Any = None) -> Any:
    if array.dtype.name == "bfloat16":
        return torch.tensor(array.astype("float32"), dtype=torch.bfloat16, device=device)
    return torch.tensor(array, device=device)


def named_tensors(value: Any) -> dict[str, Any]:
    return of_type(value, torch.Tensor)


def as_arrays(value: Any) -> dict[str, Any]:
    tensors = {name: tensor.detach().cpu() for name, tensor in named_tensors(value).items()}
    return {
        name: (each.float() if each.dtype == torch.bfloat16 else each).numpy().copy() for name, each in tensors.items()
    }


@contextlib.contextmanager
def plain_outputs(module: Any) -> Iterator[dict[str, str]]:
    """Meanwhile the module returns only tensors, in containers that a program can be loaded without.

    The dict gets the type of each other output by name, such as a cache's.
    """
    left_out: dict[str, str] = {}

    def simplify(module: object, inputs: object, value: object) -> object:
        others = {name: leaf for name, leaf in named_leaves(value).items() if not isinstance(leaf, torch.Tensor)}
        left_out.update({name: type(leaf).__name__ for name, leaf in others.items() if leaf is not None})
        return value if _is_plain(value) else named_tensors(value)

    with module.register_forward_hook(simplify):
        yield left_out


@contextlib.contextmanager
def named_keywords(module: Any, kwargs: Mapping[str, object]) -> Iterator[None]:
    """Meanwhile `forward` declares the keywords that it takes through **kwargs, where torch can't free an axis."""
    forward, own = module.forward, vars(module).get("forward")
    signature = inspect.signature(forward)
    declared = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
    extra = [key for key in kwargs if key not in [each.name for each in declared]]
    if not extra:
        yield
        return

    def declaring(*args: object, **kwargs: object) -> Any:
        return forward(*args, **kwargs)

    keywords = [inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY) for key in extra]
    declaring.__signature__ = inspect.Signature([*declared, *keywords])  # type: ignore[attr-defined]
    module.forward = declaring
    try:
        yield
    finally:
        del module.forward
        if own is not None:
            module.forward = own


def _is_plain(value: Any) -> bool:
    if type(value) in (tuple, list, dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, torch.Tensor)


def _is_dense(tensor: Any) -> bool:
    return bool(tensor.layout == torch.strided and not (tensor.is_meta or tensor.is_quantized) and tensor.numel())


def _modules_of(model: Any) -> list[Any]:
    return [each for each in objects_used(model) if isinstance(each, torch.nn.Module)]


def precision_of(model: Any) -> str:
    module = as_module(model)
    if any(".quantized" in type(part).__module__ for part in module.modules()):
        return "int8"
    return coarsest(*(str(each.dtype).removeprefix("torch.") for each in module.parameters()))


def perturbed(model: Any, perturb: Callable[[Any], Any]) -> Callable[..., Any]:
    module = as_module(model)
    weights = perturbed_weights(module, perturb)
    return lambda *args, **kwargs: torch.func.functional_call(module, weights, args, kwargs)


def perturbed_weights(module: Any, perturb: Callable[[Any], Any]) -> dict[str, Any]:
    def moved(weight: Any) -> Any:
        wide = weight.detach().cpu().to(torch.promote_types(weight.dtype, torch.float32))
        return torch.tensor(perturb(wide.numpy())).to(weight)

    return {
        name: moved(weight)
        for name, weight in module.named_parameters()
        if weight.is_floating_point() and weight.layout == torch.strided and not weight.is_meta
    }
