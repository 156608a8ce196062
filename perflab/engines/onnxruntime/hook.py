"""Noticing the calls of the user's own onnxruntime sessions, and reading a session's settings.

onnxruntime has no public way to a session's file or a binding's inputs. Only this and `swapping` use the private
names, and each has a fallback that loses only the file or the inputs.
"""

import contextlib
import copy
import ctypes
import functools
import math
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from perflab.core.errors import PerflabError
from perflab.core.patching import replacing
from perflab.core.stamps import stamp
from perflab.engines.hooks import Description, Hook, Inputs, Observer, StandIn, file_name
from perflab.engines.onnxruntime.catalogue import LEVEL_NUMBERS, PASSES, SWITCHES
from perflab.engines.onnxruntime.swapping import SessionSwapper, identity_of
from perflab.engines.protocol import Settings

_ATTRIBUTES = (*SWITCHES, "execution_mode", "execution_order", "inter_op_num_threads")
# Config entries can't be listed, only asked for. These bear on speed, memory or the outputs.
_ENTRIES = (
    "session.intra_op.allow_spinning",
    "session.inter_op.allow_spinning",
    "session.force_spinning_stop",
    "session.dynamic_block_base",
    "session.set_denormal_as_zero",
    "session.disable_prepacking",
    "session.disable_quant_qdq",
    "session.disable_double_qdq_remover",
    "session.enable_quant_qdq_cleanup",
    "session.qdqisint8allowed",
    "session.x64quantprecision",
    "session.qdq_matmulnbits_accuracy_level",
    "session.use_device_allocator_for_initializers",
    "mlas.enable_gemm_fastmath_arm64_bfloat16",
    *(each.opt_in for each in PASSES.values() if each.opt_in),
)
_NO_OPERATORS = "AzureExecutionProvider"
_CUDA_OPTIONS = ("device_id", "use_tf32", "cudnn_conv_algo_search")
_ELEMENT_TYPES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f2", 11: "f8"}


class _Elsewhere(NamedTuple):
    """An input that is no NumPy array, with the way to get one."""

    shape: tuple[int, ...]
    read: Callable[[], Any]


class OrtHook(Hook):
    engine = "onnxruntime"

    def __init__(self, module: ModuleType) -> None:
        super().__init__(module)
        self._holders = dict, Mapping, getattr(module, "IOBinding", dict)
        self._loads: weakref.WeakKeyDictionary[Any, tuple[tuple[float, float], tuple[str, ...]]] = (
            weakref.WeakKeyDictionary()
        )
        self._bound: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()

    def takes(self, model: object) -> bool:
        return isinstance(model, getattr(self.module, "InferenceSession", ()))

    @contextlib.contextmanager
    def install(self, observer: Observer) -> Iterator[None]:
        ort = self.module
        session, binding = ort.InferenceSession, ort.IOBinding
        base = next(each for each in session.__mro__ if "run" in vars(each))
        with contextlib.ExitStack() as stack:
            for name in ("run", "run_with_ort_values", "run_with_iobinding"):
                stack.enter_context(replacing(base, name, functools.partial(self._timed, observer)))
            if native := getattr(ort.capi.onnxruntime_pybind11_state, "InferenceSession", None):
                stack.enter_context(replacing(native, "run", functools.partial(self._timed_inside, observer)))
            stack.enter_context(replacing(session, "__init__", self._timed_load))
            for name in ("bind_cpu_input", "bind_ortvalue_input", "bind_input"):
                stack.enter_context(replacing(binding, name, self._noting_binding))
            yield

    def describe(self, model: Any) -> Description:
        path, data = getattr(model, "_model_path", None), getattr(model, "_model_bytes", None)
        load, off = self._loads.get(model, (None, ()))
        settings, file = self._settings(model, off), Path(path).absolute() if path else None
        return Description(
            file_name(file) if file else model.get_modelmeta().graph_name or "InferenceSession",
            ((file, stamp(file)) if file else data or id(model), settings),
            settings,
            file,
            _parsed if data else None,
            2 * len(data or b""),
            "onnxruntime doesn't say which file it came from.",
            load=load,
            fixed_batch=any(len(each.shape) > 1 and isinstance(each.shape[0], int) for each in model.get_inputs()),
        )

    def identity(self, description: Description, model: Any) -> object:
        return identity_of(description)

    def swap(self, stand_ins: Mapping[object, StandIn]) -> contextlib.AbstractContextManager[object]:
        return self._swapper.swap(stand_ins)

    @functools.cached_property
    def _swapper(self) -> SessionSwapper:
        return SessionSwapper(self.module, self.describe)

    def _settings(self, session: Any, off: tuple[str, ...]) -> Settings:
        given, usual = session.get_session_options(), self.module.SessionOptions()
        options: dict[str, Any] = {}
        for key in _ATTRIBUTES:
            if (value := getattr(given, key)) != getattr(usual, key):
                options[key] = value.name.lower().removeprefix("ort_") if hasattr(value, "name") else value
        # Each that is missing costs an exception, and a session that was given no options has none.
        for key in _ENTRIES if getattr(session, "_sess_options_initial", given) else ():
            with contextlib.suppress(RuntimeError):
                options[key] = given.get_session_config_entry(key)
        provider = next(each for each in session.get_providers() if each != _NO_OPERATORS)
        if (short := provider.lower().removesuffix("executionprovider")) != "cpu":
            own = session.get_provider_options().get(provider, {}) if short == "cuda" else {}
            options |= {"provider": short} | {f"provider.{key}": own[key] for key in _CUDA_OPTIONS if key in own}
        levels = {number: name for name, number in LEVEL_NUMBERS.items() if name != "all"}
        level = levels.get(int(given.graph_optimization_level))
        return Settings(off=off, threads=given.intra_op_num_threads or None, level=level, options=options)

    def _timed(self, observer: Observer, original: Any) -> Any:
        def run(session: Any, /, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            given = (*args, *kwargs.values())
            return observer.call(session, lambda: self._inputs(given), original, session, *args, **kwargs)

        return run

    def _timed_inside(self, observer: Observer, original: Any) -> Any:
        """A method that was bound before the recording, as in `predict = session.run`, passes the other hook by."""

        def run(native: Any, /, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if observer.thread.is_inside or not self.takes(session := sys._getframe(1).f_locals.get("self")):
                return original(native, *args, **kwargs)
            return observer.call(session, lambda: self._inputs(args), original, native, *args, **kwargs)

        return run

    def _timed_load(self, original: Any) -> Any:
        def load(session: Any, /, *args: Any, **kwargs: Any) -> None:
            __tracebackhide__ = True
            start = time.perf_counter()
            original(session, *args, **kwargs)
            off = kwargs.get("disabled_optimizers")
            names = sorted(each for each in off if each in PASSES) if isinstance(off, list | set | tuple) else ()
            self._loads[session] = (start, time.perf_counter()), tuple(names)

        return load

    def _noting_binding(self, original: Any) -> Any:
        def bind(binding: Any, /, name: str, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            outcome = original(binding, name, *args, **kwargs)
            given = (*args, *kwargs.values())
            self._bound.setdefault(binding, {})[name] = given[0] if len(given) == 1 else _at_address(*args, **kwargs)
            return outcome

        return bind

    def _inputs(self, arguments: tuple[Any, ...]) -> Inputs:
        given: Any = next(each for each in arguments if isinstance(each, self._holders))
        if not isinstance(given, self._holders[:2]):
            earlier = dict(getattr(given, "_bound_inputs", {}))
            for name, array in getattr(given, "_numpy_obj_references", {}).items():
                earlier[name] = array if earlier.get(name) is None else earlier[name]
            given = earlier | self._bound.get(given, {})
            if not given or any(each is None for each in given.values()):
                return Inputs((), _bound_earlier)
        values = {
            name: _Elsewhere(tuple(each.shape()), each.numpy) if isinstance(each, self.module.OrtValue) else each
            for name, each in given.items()
        }
        tensors = [(name, each) for name, each in values.items() if hasattr(each, "shape")]
        return Inputs(tensors, lambda: {name: _copied(each) for name, each in values.items()})


def _copied(value: Any) -> Any:
    if type(value) is np.ndarray:
        return value.copy()
    return np.array(value.read()) if isinstance(value, _Elsewhere) else copy.deepcopy(value)


def _bound_earlier() -> None:
    raise PerflabError("they were bound before the profile began. Bind them in the profiled code.")


def _at_address(device_type: str, device_id: int, element_type: Any, shape: Any, buffer_ptr: int) -> _Elsewhere:
    """It is read just before a run, when the memory must be valid for onnxruntime too."""

    def read() -> Any:
        if device_type != "cpu":
            raise PerflabError(f"they were bound by their address on {device_type}.")
        dtype = np.dtype(_ELEMENT_TYPES[element_type] if isinstance(element_type, int) else element_type)
        return np.frombuffer(ctypes.string_at(buffer_ptr, math.prod(shape) * dtype.itemsize), dtype).reshape(shape)

    return _Elsewhere(tuple(shape), read)


def _parsed(session: Any) -> object:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return onnx.load_from_string(session._model_bytes)
    except DecodeError:
        raise PerflabError("The session was made from bytes that are not ONNX. Name the model's file.") from None
