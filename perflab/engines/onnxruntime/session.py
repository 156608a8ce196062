"""A model loaded in onnxruntime."""

import contextlib
import ctypes
import functools
import math
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from perflab.core.errors import PerflabError, in_brief
from perflab.core.paths import without_home
from perflab.engines.decoding import Decoder, DecoderSpec
from perflab.engines.onnxruntime.decoding import InPlaceDecoder
from perflab.engines.onnxruntime.options import session_options
from perflab.engines.onnxruntime.providers import (
    CPU,
    chosen_provider,
    device_of,
    fallback_notes,
    prepare_provider,
    require_provider,
)
from perflab.engines.protocol import Session, Settings
from perflab.timing.turns import transfer_seconds

# The status code, and the C++ file, line and signature that onnxruntime puts before what went wrong.
_NOISE = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |\S+\.(?:cc|h|cpp):\d+ (?:[^()]*\(.*?\)(?: const)? )?")
_NO_SUCH_OPERATOR = "is not a registered function/op"
_WITH_COPIES = (
    "the times include the copies to and from the device, since some input or output is no tensor of numbers."
)
BFLOAT16 = "tensor(bfloat16)"
_ONNX_BFLOAT16 = 16


def create_session(model: Path | bytes, settings: Settings, options: ort.SessionOptions) -> ort.InferenceSession:
    provider, own = chosen_provider(settings)
    if provider != CPU:
        prepare_provider(provider)
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    try:
        session = ort.InferenceSession(
            model,
            options,
            providers=[CPU] if provider == CPU else [(provider, own), CPU],
            disabled_optimizers=list(settings.off),
            enable_fallback=False,
        )
    except Exception as error:
        advice = " If it is a custom operator, name its library: --option custom_ops=PATH"
        advice *= _NO_SUCH_OPERATOR in str(error)
        raise PerflabError(f"onnxruntime can't load the model: {_cause(error)}{advice}") from error
    # Older versions don't know the keyword.
    session.disable_fallback()
    require_provider(session, provider)
    return session


class OrtSession(Session):
    """With a `device`, the timed call leaves out the copies to it and back."""

    def __init__(self, model: Path | bytes, settings: Settings, options: ort.SessionOptions | None = None) -> None:
        before = _thread_count()
        self.session = create_session(model, settings, options or session_options(settings))
        # No call gives the default thread count, but the pool is started with the session.
        # Another provider starts threads of its own, too.
        provider = chosen_provider(settings)[0]
        self.threads = settings.threads or (_thread_count() - before + 1 if before and provider == CPU else 0)
        inputs, outputs = self.session.get_inputs(), self.session.get_outputs()
        self._kinds = {each.name: each.type for each in (*inputs, *self.session.get_overridable_initializers())}
        self._output_kinds = {each.name: each.type for each in outputs}
        self._has_bfloat16 = BFLOAT16 in (*self._kinds.values(), *self._output_kinds.values())
        self.output_names = [each.name for each in outputs]
        self.notes = fallback_notes(self.session, provider)
        self.device = device_of(settings)
        self._bound: BoundCall | None = None
        if self.device and not all(holds_numbers(each.type) for each in (*inputs, *outputs)):
            self.device, self.notes = None, [*self.notes, _WITH_COPIES]

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        if not self._has_bfloat16:
            return _reported(self.session.run, None, inputs)  # type: ignore[no-any-return]
        values: list[Any] = _reported(self._call(inputs))
        return [as_array(each) if isinstance(each, ort.OrtValue) else each for each in values]

    def bind(self, inputs: Mapping[str, Any]) -> Callable[[], object]:
        if self.device:
            self._bound = bound = _reported(BoundCall, self.session, self._values(inputs), self.device)
            return functools.partial(_reported, bound)
        return functools.partial(_reported, self._call(inputs)) if self._has_bfloat16 else super().bind(inputs)

    def decoder(self, spec: DecoderSpec) -> Decoder | None:
        return InPlaceDecoder(spec, self.session, self.device, _reported) if spec.in_place else None

    def share(self) -> Session:
        return self

    def figures(self) -> dict[str, float]:
        return self._bound.transfers() if self._bound else {}

    def _call(self, inputs: Mapping[str, Any]) -> Callable[[], Any]:
        if BFLOAT16 not in self._output_kinds.values():
            halves = {name: each for name, each in inputs.items() if self._kinds.get(name) == BFLOAT16}
            return functools.partial(self.session.run, None, {**inputs, **self._values(halves)})
        kinds = self._kinds | self._output_kinds
        others = [name for name, kind in self._kinds.items() if name in inputs and not holds_numbers(kind)]
        if others := others + [name for name, kind in self._output_kinds.items() if not kind.startswith("tensor(")]:
            raise PerflabError(
                f"onnxruntime can't give bfloat16 outputs to Python beside {others[0]!r}, a {kinds[others[0]]}. "
                "Cast them to float32 in the model."
            )
        return functools.partial(self.session.run_with_ort_values, None, self._values(inputs))

    def _values(self, inputs: Mapping[str, Any]) -> dict[str, ort.OrtValue]:
        return {name: as_value(each, self._kinds.get(name, "")) for name, each in inputs.items()}


def _reported(call: Callable[..., Any], *arguments: object) -> Any:
    try:
        return call(*arguments)
    except Exception as error:
        raise PerflabError(f"onnxruntime can't run the model: {_cause(error)}") from error


def _thread_count() -> int:
    """0 where it can't be told. Another environment may lack psutil."""
    with contextlib.suppress(OSError):
        return len(os.listdir("/proc/self/task"))
    with contextlib.suppress(ImportError):
        import psutil

        return psutil.Process().num_threads()
    return 0


def _cause(error: Exception) -> str:
    text = _NOISE.sub("", " ".join(without_home(str(error)).split()))
    return in_brief(re.sub(r"Load model from .*? failed:\s*|Non-zero status code returned ", "", text))


def holds_numbers(kind: str) -> bool:
    return kind.startswith("tensor(") and kind != "tensor(string)"


def as_value(array: Any, kind: str) -> ort.OrtValue:
    if kind != BFLOAT16:
        return ort.OrtValue.ortvalue_from_numpy(array)
    # The values are bfloat16's already, whichever type they came in.
    bits = np.array(np.asarray(array, np.float32).view(np.uint32) >> 16, np.uint16, order="C")
    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, _ONNX_BFLOAT16)


def as_array(value: ort.OrtValue) -> Any:
    """Of a tensor in the CPU's memory. bfloat16 is widened to float32."""
    if value.data_type() != BFLOAT16:
        return np.array(value.numpy())
    count = math.prod(value.shape())
    bits = np.frombuffer(ctypes.string_at(value.data_ptr(), 2 * count) if count else b"", np.uint16)
    return (bits.astype(np.uint32) << 16).view(np.float32).reshape(value.shape())


class BoundCall:
    """A call whose inputs were copied to the device beforehand, and whose outputs stay there."""

    def __init__(
        self, session: ort.InferenceSession, values: Mapping[str, ort.OrtValue], device: tuple[str, int]
    ) -> None:
        self._session, self._values, self._device = session, values, device
        self._outputs = [each.name for each in session.get_outputs()]
        self._sizes_vary = False
        self.binding = session.io_binding()
        self._bind_inputs(self.binding)
        self._bind_outputs()

    def __call__(self) -> None:
        """The outputs' buffers are used again, until they turn out to change size from run to run."""
        if not self._sizes_vary:
            try:
                self._session.run_with_iobinding(self.binding)
                return
            except Exception:
                self._sizes_vary = True
        self._bind_outputs()
        self._session.run_with_iobinding(self.binding)

    def transfers(self) -> dict[str, float]:
        """After a call. onnxruntime has no way to fetch bfloat16 outputs, so with those only one way is timed."""
        spare = self._session.io_binding()
        seconds = {"to_device_s": transfer_seconds(lambda: self._bind_inputs(spare), spare.synchronize_inputs)}
        if all(each.type != BFLOAT16 for each in self._session.get_outputs()):
            binding = self.binding
            seconds["from_device_s"] = transfer_seconds(binding.copy_outputs_to_cpu, binding.synchronize_outputs)
        return seconds

    def _bind_inputs(self, binding: ort.IOBinding) -> None:
        """Binding copies each to where its readers are, which for a shape may be the CPU."""
        for name, value in self._values.items():
            binding.bind_ortvalue_input(name, value)
        binding.synchronize_inputs()

    def _bind_outputs(self) -> None:
        for name in self._outputs:
            self.binding.bind_output(name, *self._device)
