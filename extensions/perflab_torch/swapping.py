"""Answering the calls of the user's own modules with stand-ins. It is given torch, and never imports it."""

import contextlib
import dataclasses
import functools
import hashlib
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from perflab.conversion.borrowing import of_type
from perflab.core.errors import PerflabError
from perflab.core.patching import replacing
from perflab.engines.example import Arguments, as_array, call_form, example_of
from perflab.engines.hooks import StandIn, ThreadState
from perflab_torch import options

Rebuild = Callable[[Iterator[Any]], Any]
_PLAIN = (type(None), bool, int, float, str)


class Identity(NamedTuple):
    """`make_up` has the class of each part, its mode and its plain attributes."""

    kind: type
    make_up: tuple[object, ...]
    weights: bytes


class _Seen(NamedTuple):
    tensors: list[Any]
    versions: tuple[object, ...]
    identity: Identity


class ModuleSwapper:
    """A module is known by what it holds, so one that is loaded anew is swapped, and one that has changed is not."""

    def __init__(self, torch: Any) -> None:
        self._torch, self._thread = torch, ThreadState()
        self._seen: weakref.WeakKeyDictionary[Any, _Seen] = weakref.WeakKeyDictionary()
        self._stand_ins: list[Mapping[object, StandIn]] = []
        self._rebuilds: dict[StandIn, Rebuild] = {}
        self._compiled: dict[StandIn, Any] = {}
        # Compiled code is guarded on the wrapper, so each block is to have the same.
        self._wrap = functools.cache(self._wrapper)

    def identity(self, module: Any) -> Identity:
        """In full. A call looks again only at the weights' versions and the mode."""
        parts = list(module.modules())
        if any(each._forward_hooks or each._forward_pre_hooks or "forward" in vars(each) for each in parts):
            raise PerflabError("it has hooks, which another set-up would pass by.")
        tensors = [*module.parameters(), *module.buffers()]
        make_up = tuple(
            (type(each), *((key, value) for key, value in vars(each).items() if type(value) in _PLAIN))
            for each in parts
        )
        weights = hashlib.sha256()
        for each in tensors:
            weights.update(each.detach().cpu().contiguous().reshape(-1).view(self._torch.uint8).numpy())
        self._seen[module] = _Seen(
            tensors, _versions(module, tensors), Identity(type(module), make_up, weights.digest())
        )
        return self._seen[module].identity

    def forget(self) -> None:
        self._seen.clear()

    @contextlib.contextmanager
    def swap(self, stand_ins: Mapping[Any, StandIn]) -> Iterator[None]:
        owners = {next(each for each in identity.kind.__mro__ if "forward" in vars(each)) for identity in stand_ins}
        with contextlib.ExitStack() as stack:
            self._stand_ins.append(stand_ins)
            stack.callback(self._stand_ins.remove, stand_ins)
            for owner in owners:
                stack.enter_context(replacing(owner, "forward", self._wrap))
            yield

    def _wrapper(self, original: Any) -> Any:
        torch, thread = self._torch, self._thread
        compiling, tracing = torch.compiler.is_compiling, torch.jit.is_tracing

        def forward(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if compiling() or thread.is_inside or tracing() or (stand_in := self._stand_in(module)) is None:
                return original(module, *args, **kwargs)
            thread.is_inside = True
            try:
                return self._answer(stand_in, original, module, args, kwargs)
            finally:
                thread.is_inside = False

        return forward

    def _stand_in(self, module: Any) -> StandIn | None:
        known: Mapping[Any, StandIn] = self._stand_ins[-1] if self._stand_ins else {}
        if not any(type(module) is each.kind for each in known):
            return None
        seen = self._seen.get(module)
        try:
            is_current = seen and seen.versions == _versions(module, seen.tensors)
            return known.get(seen.identity if seen and is_current else self.identity(module))
        except Exception:
            return None

    def _answer(self, stand_in: StandIn, forward: Any, module: Any, args: Any, kwargs: Any) -> Any:
        __tracebackhide__ = True
        torch, original = self._torch, functools.partial(forward, module, *args, **kwargs)
        tensors = of_type((args, kwargs), torch.Tensor).values()
        learns = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
        if learns or call_form(args, kwargs) != stand_in.form:
            stand_in.refusal = "it was asked for gradients." if learns else "it was called with other arguments."
            return original()
        try:
            inputs = example_of(module, Arguments(args, kwargs)).arrays
        except PerflabError as error:
            stand_in.refusal = str(error)
            return original()
        if not stand_in.is_loaded:
            tuned = functools.partial(self._in_torch, stand_in, forward, module, args, kwargs)
        elif torch.is_autocast_enabled("cpu") or any(each.device.type != "cpu" for each in tensors):
            stand_in.refusal = "it was called under autocast, or on a device."
            return original()
        elif stand_in not in self._rebuilds:
            self._rebuilds[stand_in] = _rebuilder(value := original(), torch)
            return value
        else:
            tuned = functools.partial(self._elsewhere, stand_in, inputs)
        return stand_in.answer(inputs, tuned, original, self._arrays)

    def _elsewhere(self, stand_in: StandIn, inputs: Mapping[str, Any]) -> Any:
        value = self._rebuilds[stand_in](outputs := iter(stand_in.run(inputs).values()))
        if next(outputs, None) is not None:
            raise PerflabError("it gives more outputs than the module.")
        return value

    def _in_torch(self, stand_in: StandIn, forward: Any, module: Any, args: Any, kwargs: Any) -> Any:
        torch, settings = self._torch, stand_in.settings
        with contextlib.ExitStack() as stack:
            if settings.threads not in (None, before := torch.get_num_threads()):
                torch.set_num_threads(settings.threads)
                stack.callback(torch.set_num_threads, before)
            if settings.level == options.COMPILE:
                own = options.inductor_options(settings)
                if stand_in not in self._compiled:
                    self._compiled[stand_in] = torch.compile(forward, **options.compile_arguments(settings))
                forward = self._compiled[stand_in]
                stack.enter_context(torch._inductor.config.patch(own))
                stack.enter_context(torch.no_grad())
            return forward(module, *args, **kwargs)

    def _arrays(self, value: Any) -> dict[str, Any]:
        tensors = of_type(value, self._torch.Tensor).items()
        return {name: as_array(each.float() if each.is_floating_point() else each, name) for name, each in tensors}


def _versions(module: Any, tensors: list[Any]) -> tuple[object, ...]:
    return module.training, *[(each.data_ptr(), each.is_inference() or each._version) for each in tensors]


def _rebuilder(value: Any, torch: Any) -> Rebuild:
    """What makes a value of this form from arrays, in the order in which `named_leaves` has its tensors."""
    kind: Any = type(value)
    if isinstance(value, torch.Tensor):
        dtype = value.dtype
        return lambda arrays: torch.from_numpy(next(arrays)).to(dtype)
    if value is None or kind in (bool, str):
        return lambda arrays: value
    is_record = dataclasses.is_dataclass(value)
    if isinstance(value, Mapping) or is_record:
        items = (
            value if isinstance(value, Mapping) else {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
        )
        named = {key: _rebuilder(each, torch) for key, each in items.items()}
        make = (lambda parts: kind(**parts)) if is_record else kind
        return lambda arrays: make({key: each(arrays) for key, each in named.items()})
    if isinstance(value, list | tuple):
        parts = [_rebuilder(each, torch) for each in value]
        return lambda arrays: getattr(kind, "_make", kind)([each(arrays) for each in parts])

    def refuse(arrays: Iterator[Any]) -> Any:
        raise PerflabError(f"the module returns a {kind.__name__}, which only it can make.")

    return refuse
