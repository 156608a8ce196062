"""What a torch model computes in, and the model with its weights perturbed."""

from collections.abc import Callable
from typing import Any

import torch

from perflab.accuracy.rounding import coarsest
from perflab_torch.modules import as_module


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
