"""Noticing the user's own inference requests. It is given OpenVINO, and never imports it."""

import contextlib
import functools
import os
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from perflab.core.errors import PerflabError
from perflab.core.patching import replacing
from perflab.core.stamps import stamp
from perflab.engines.hooks import Description, Hook, Inputs, Observer, file_name
from perflab.engines.protocol import Settings
from perflab_openvino import CompiledModel

_PRECISIONS = {"bf16": "bfloat16", "f16": "float16"}


class OpenVinoHook(Hook):
    engine = "openvino"

    def __init__(self, module: ModuleType) -> None:
        super().__init__(module)
        self._files: dict[str, Path] = {}
        self._loads: dict[str, tuple[float, float]] = {}
        # By the id of a request, or that of a queue and a place in it: what is running, and whom to tell of its end.
        self._running: dict[tuple[int, int], tuple[Any, Callable[[float], None]]] = {}

    @contextlib.contextmanager
    def install(self, observer: Observer) -> Iterator[None]:
        ov = self.module
        with (
            replacing(ov.InferRequest, "infer", functools.partial(self._infer, observer)),
            replacing(ov.InferRequest, "start_async", functools.partial(self._start, observer)),
            replacing(ov.AsyncInferQueue, "start_async", functools.partial(self._start, observer)),
            replacing(ov.Core, "compile_model", self._timed_load),
        ):
            try:
                yield
            finally:
                for key in list(self._running):
                    self._settle(key)

    def describe(self, model: Any) -> Description:
        compiled = self._compiled(model)
        identity = _identity(compiled)
        known, file = compiled.get_property("SUPPORTED_PROPERTIES"), self._files.get(identity)
        device = compiled.get_property("EXECUTION_DEVICES")[0].strip("()")
        options: dict[str, Any] = {} if device == "CPU" else {"device": device}
        if "INFERENCE_PRECISION_HINT" in known:
            precision = compiled.get_property("INFERENCE_PRECISION_HINT").to_string()
            options |= {} if precision == "f32" else {"INFERENCE_PRECISION_HINT": precision}
        if "PERFORMANCE_HINT" in known and "THROUGHPUT" in str(compiled.get_property("PERFORMANCE_HINT")):
            options["PERFORMANCE_HINT"] = "THROUGHPUT"
        threads = compiled.get_property("INFERENCE_NUM_THREADS") if "INFERENCE_NUM_THREADS" in known else None
        settings = Settings(threads=threads or None, options=options)
        shapes = [port.partial_shape for port in compiled.inputs]
        return Description(
            file_name(file) if file else next(self._variables(identity), "CompiledModel"),
            (file, stamp(file), settings) if file else identity,
            settings,
            file,
            self._source if device == "CPU" else None,
            missing="OpenVINO doesn't say which file it came from, and it was not compiled in the profiled code.",
            precision=_PRECISIONS.get(options.get("INFERENCE_PRECISION_HINT", ""), ""),
            load=self._loads.pop(identity, None),
            fixed_batch=any(each.rank.is_static and len(each) > 1 and each[0].is_static for each in shapes),
        )

    def takes(self, model: object) -> bool:
        return isinstance(model, self.module.CompiledModel)

    def _source(self, called: Any) -> CompiledModel:
        """What is known of a live model is kept for as long as that lives, so it must not keep it alive."""
        return CompiledModel(weakref.proxy(called) if self.takes(called) else self._compiled(called))

    def _variables(self, identity: str) -> Iterator[str]:
        """The notebook's that hold it. OpenVINO's own name for a model is mostly that of its front end."""
        for name, value in list(vars(sys.modules["__main__"]).items()):
            if type(value) is self.module.CompiledModel and not name.startswith("_") and _identity(value) == identity:
                yield name

    def _compiled(self, called: Any) -> Any:
        if self.takes(called):
            return called
        return (called[0] if isinstance(called, self.module.AsyncInferQueue) else called).get_compiled_model()

    def _infer(self, observer: Observer, original: Any) -> Any:
        def infer(request: Any, /, inputs: Any = None, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            self._settle((id(request), 0))
            return observer.call(
                request, lambda: self._fed(request, inputs), original, request, inputs, *args, **kwargs
            )

        return infer

    def _start(self, observer: Observer, original: Any) -> Any:
        def start_async(owner: Any, /, inputs: Any = None, *args: Any, **kwargs: Any) -> None:
            __tracebackhide__ = True
            # This waits for a free request, as the queue itself is about to.
            place = owner.get_idle_request_id() if isinstance(owner, self.module.AsyncInferQueue) else None
            request, key = owner if place is None else owner[place], (id(owner), place or 0)
            self._settle(key)
            finish = observer.begin(owner, lambda: self._fed(request, inputs))
            original(owner, inputs, *args, **kwargs)
            self._running[key] = request, finish

        return start_async

    def _settle(self, key: tuple[int, int]) -> None:
        """A request knows how long its last inference took. While that still runs, the figure is negative."""
        if running := self._running.pop(key, None):
            request, finish = running
            if (seconds := request.latency / 1e3) > 0:
                finish(seconds)

    def _timed_load(self, original: Any) -> Any:
        def compile_model(core: Any, /, model: Any, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            start = time.perf_counter()
            compiled = original(core, model, *args, **kwargs)
            with contextlib.suppress(Exception):
                self._loads[_identity(compiled)] = start, time.perf_counter()
                if isinstance(model, str | os.PathLike) and Path(model).suffix.lower() in (".onnx", ".xml"):
                    self._files[_identity(compiled)] = Path(model).absolute()
            return compiled

        return compile_model

    def _fed(self, request: Any, given: Any) -> Inputs:
        ports = request.model_inputs
        if isinstance(given, Mapping):
            places = {name: place for place, port in enumerate(ports) for name in (place, port, *port.names)}
            given = {places[key]: value for key, value in given.items()}
        elif isinstance(given, tuple | list) and (len(ports) > 1 or all(hasattr(each, "shape") for each in given)):
            given = dict(enumerate(given))
        else:
            given = {} if given is None else {0: given}
        values = {}
        for place, port in enumerate(ports):
            value = given[place] if place in given else request.get_input_tensor(place)
            values[port.any_name if port.names else f"input_{place}"] = (
                value if hasattr(value, "shape") else np.asarray(value)
            )
        return Inputs(
            values.items(),
            lambda: {name: self._copied(each, port) for (name, each), port in zip(values.items(), ports, strict=True)},
        )

    def _copied(self, value: Any, port: Any) -> Any:
        """In the model's own type, to which OpenVINO converts what it is given."""
        kind = port.element_type
        if self.module.Type(kind.to_dtype()) != kind:
            raise PerflabError(f"NumPy has no type for {kind.to_string()}.")
        return np.array(value.data if isinstance(value, self.module.Tensor) else value, kind.to_dtype())


def _identity(compiled: Any) -> str:
    """Python gets a new object for a compiled model each time that it asks. A node's name is unique in the process."""
    return str(compiled.outputs[0].get_node().get_name())
