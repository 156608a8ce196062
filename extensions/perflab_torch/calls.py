"""Noticing the calls of the user's own modules. It is given torch, and never imports it."""

import contextlib
import functools
import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from perflab.core.errors import PerflabError
from perflab.core.patching import replacing, when_imported
from perflab.engines.example import call_inputs, positional_names, signature_of
from perflab.engines.hooks import Description, Hook, Inputs, Observer, StandIn
from perflab.engines.protocol import Settings
from perflab_torch.options import COMPILE, DEVICE
from perflab_torch.swapping import ModuleSwapper


class TorchHook(Hook):
    engine = "torch"
    all_traced = True

    @contextlib.contextmanager
    def install(self, observer: Observer) -> Iterator[None]:
        torch = self.module
        thread, compiling, tracing = observer.thread, torch.compiler.is_compiling, torch.jit.is_tracing
        # It is set while a compiled function runs, and the compiler would then take up the observer's code too.
        compiled = getattr(torch._C._dynamo.eval_frame, "get_eval_frame_callback", lambda: None)

        def wrap(original: Any) -> Any:
            def call(module: Any, /, *args: Any, **kwargs: Any) -> Any:
                __tracebackhide__ = True
                # Every layer comes through here, so the cheapest test is the first.
                if thread.is_inside or compiling() or compiled() or tracing():
                    return original(module, *args, **kwargs)
                return observer.call(
                    module, lambda: self._inputs(module, args, kwargs), original, module, *args, **kwargs
                )

            return call

        def put_in(*_: object) -> None:
            hooked.close()
            hooked.enter_context(replacing(torch.nn.Module, "__call__", wrap))

        def take_out(*_: object) -> None:
            hooked.close()

        def avoid_compiler(name: str) -> None:
            """Code that was compiled through the hook would be guarded on it, and compiled again once it had gone."""
            with contextlib.suppress(AttributeError):
                handler = sys.modules[name].callback_handler
                stack.enter_context(_listed(handler.start_callbacks, take_out))
                stack.enter_context(_listed(handler.end_callbacks, put_in))

        with contextlib.ExitStack() as hooked, contextlib.ExitStack() as stack:
            put_in()
            stack.enter_context(when_imported(["torch._dynamo.callback"], avoid_compiler))
            yield

    def describe(self, model: Any) -> Description:
        torch, module = self.module, _uncompiled(model)
        tensors = [each for each in (*module.parameters(), *module.buffers()) if not torch.nn.parameter.is_lazy(each)]
        device = tensors[0].device if tensors else torch.device("cpu")
        is_compiled = module is not model or getattr(model, "_compiled_call_impl", None) is not None
        # transformers notes where a model came from.
        origin = str(vars(module).get("name_or_path") or "")
        states = ["training mode"] * (module.training and bool(tensors))
        if device.type in ("cpu", "cuda") and torch.is_autocast_enabled(device.type):
            states.append(f"autocast to {str(torch.get_autocast_dtype(device.type)).removeprefix('torch.')}")
        return Description(
            type(module).__name__,
            (type(module), [tuple(each.shape) for each in tensors], is_compiled),
            Settings(
                threads=torch.get_num_threads(),
                level=COMPILE if is_compiled else None,
                options={} if device.type == "cpu" else {DEVICE: str(device)},
            ),
            source=_uncompiled,
            held_bytes=sum(each.numel() * each.element_size() for each in tensors)
            if device.type == "cpu"
            else math.inf,
            distinct=True,
            aliases=[origin, origin.rpartition("/")[2]] if origin else [],
            states=tuple(states),
            parameters=positional_names(signature_of(module)),
        )

    def identity(self, description: Description, model: Any) -> object:
        if model is None or description.settings.level == COMPILE:
            raise PerflabError("it is gone." if model is None else "the code has compiled it.")
        return self._swapper.identity(model)

    def swap(self, stand_ins: Mapping[object, StandIn]) -> contextlib.AbstractContextManager[object]:
        return self._swapper.swap(stand_ins)

    def forget_models(self) -> None:
        self._swapper.forget()

    @functools.cached_property
    def _swapper(self) -> ModuleSwapper:
        return ModuleSwapper(self.module)

    def _inputs(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Inputs:
        torch = self.module
        inputs = call_inputs(args, kwargs, torch.Tensor, torch.nn.Module)
        inputs.autograd = torch.is_grad_enabled() and any(each.requires_grad for each in module.parameters())
        return inputs


def _uncompiled(module: Any) -> Any:
    return vars(module).get("_modules", {}).get("_orig_mod", module)


@contextlib.contextmanager
def _listed(callbacks: list[Any], callback: object) -> Iterator[None]:
    callbacks.append(callback)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):
            callbacks.remove(callback)
