"""Every tensor that a module computes from its inputs, as torch's functions give them."""

import contextlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakTensorKeyDictionary

from perflab.core.paths import module_path
from perflab.engines.protocol import InnerTensor, Keep
from perflab_torch import modules
from perflab_torch.session import RepeatedCall, TorchSession


class _Watcher(TorchFunctionMode):  # type: ignore[misc]
    """`names` has each tensor that depends on an input, and `within` the modules that are running."""

    def __init__(self, keep: Keep) -> None:
        super().__init__()
        self.names, self.within = WeakTensorKeyDictionary(), [""]
        self._keep, self._counts = keep, Counter[str]()

    def leave(self, *call: object) -> None:
        self.within.pop()

    def __torch_function__(self, function: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        sources = tuple(self.names[each] for each in _tensors((args, kwargs)) if each in self.names)
        value = function(*args, **(kwargs or {}))
        op, module = getattr(function, "__name__", "call").strip("_").removesuffix(".default"), self.within[-1]
        changes_in_place = getattr(function, "__name__", "").endswith("_")
        made = _tensors(args[0] if op == "setitem" else value) if sources else []
        for tensor in (each for each in made if changes_in_place or each not in self.names):
            self._counts[name := f"{module}/{op}".lstrip("/")] += 1
            self.names[tensor] = name = name + f"_{self._counts[name]}" * (self._counts[name] > 1)
            (array,) = modules.as_arrays(tensor).values()
            self._keep(InnerTensor(name, module or name, op, module_path(module), sources), array)
        return value


def watch_module(session: TorchSession, inputs: Mapping[str, Any], keep: Keep) -> None:
    watcher, tensors = _Watcher(keep), {name: modules.as_tensor(each, session.device) for name, each in inputs.items()}
    for name, tensor in tensors.items():
        watcher.names[tensor] = name
    with contextlib.ExitStack() as hooks:
        for name, module in getattr(session.module, "named_modules", tuple)():
            hooks.enter_context(module.register_forward_pre_hook(lambda *_, name=name: watcher.within.append(name)))
            hooks.enter_context(module.register_forward_hook(watcher.leave))
        call = RepeatedCall(session.module, lambda: session.example.fill(tensors))
        with watcher:
            outputs = modules.named_tensors(call())
    for name, tensor in outputs.items():
        if tensor in watcher.names:
            keep(InnerTensor(name, name, "output", "", (watcher.names[tensor],)), *modules.as_arrays(tensor).values())


def _tensors(value: object) -> list[Any]:
    return [each for each in tree_leaves(value) if isinstance(each, torch.Tensor)]
