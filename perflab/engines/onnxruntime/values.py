"""Inputs and outputs as onnxruntime's own values: for bfloat16, which NumPy lacks, and to keep them on a device."""

import ctypes
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnxruntime as ort

from perflab.timing.devices import transfer_seconds

BFLOAT16 = "tensor(bfloat16)"
_ONNX_BFLOAT16 = 16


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
