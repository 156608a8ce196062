"""A cache that onnxruntime's attention adds to in place, which spares a copy of all of it for each token."""

from collections.abc import Callable
from typing import Any

import onnxruntime as ort

from perflab.engines.decoding import Decoder, DecoderSpec, last_logits


class InPlaceDecoder(Decoder):
    """`call(function, *arguments)` names the cause if onnxruntime fails."""

    def __init__(
        self, spec: DecoderSpec, session: ort.InferenceSession, device: tuple[str, int] | None, call: Callable[..., Any]
    ) -> None:
        self._spec, self._session, self._device, self._call = spec, session, device or (), call
        self._logits, self._presents = spec.outputs([each.name for each in session.get_outputs()])

    def begin(self, batch: int, most: int) -> None:
        self._binding, self._earlier = self._session.io_binding(), 0
        self._binding.bind_output(self._logits)
        arrays = self._spec.empty_cache(batch, most)
        self._cache = {name: ort.OrtValue.ortvalue_from_numpy(each, *self._device) for name, each in arrays.items()}
        for (name, value), present in zip(self._cache.items(), self._presents, strict=True):
            self._binding.bind_ortvalue_input(name, value)
            self._binding.bind_ortvalue_output(present, value)

    def feed(self, tokens: Any, kept: int = 1) -> Any:
        binding, inputs = self._binding, self._spec.feed(tokens, self._earlier, kept)
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output(self._logits)
        self._call(self._session.run_with_iobinding, binding)
        self._earlier += tokens.shape[1]
        return last_logits(binding.get_outputs_as_ortvaluevector()[0].numpy(), kept).copy()
