"""Noticing the calls of the user's own layers and predictors. It is given Paddle, and never imports it."""

import contextlib
import functools
import math
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from perflab.core.patching import replacing
from perflab.core.stamps import stamp
from perflab.engines.example import call_inputs, positional_names, signature_of
from perflab.engines.hooks import Description, Hook, Inputs, Observer, file_name
from perflab.engines.protocol import Settings
from perflab_paddle import files

_NO_FILE = "Paddle doesn't say which file a predictor came from, and this one was not created in the profiled code."


class _Handle(NamedTuple):
    shape: list[int]


class PaddleHook(Hook):
    engine = "paddle"

    def __init__(self, module: ModuleType) -> None:
        super().__init__(module)
        self.traced = (self.module.nn.Layer,)
        self._created: weakref.WeakKeyDictionary[Any, Description] = weakref.WeakKeyDictionary()

    @contextlib.contextmanager
    def install(self, observer: Observer) -> Iterator[None]:
        paddle = self.module
        with (
            replacing(paddle.nn.Layer, "__call__", functools.partial(self._layer_call, observer)),
            replacing(paddle.inference.Predictor, "run", functools.partial(self._predictor_run, observer)),
            replacing(paddle.inference, "create_predictor", self._timed_load),
        ):
            yield

    def describe(self, model: Any) -> Description:
        if not isinstance(model, self.module.nn.Layer):
            return self._created.get(model) or Description("Predictor", object(), missing=_NO_FILE)
        weights = model.parameters()
        on_cpu = all(each.place.is_cpu_place() for each in weights)
        return Description(
            type(model).__name__,
            (type(model), [tuple(each.shape) for each in weights]),
            source=lambda layer: layer,
            held_bytes=sum(math.prod(each.shape) * each.element_size() for each in weights) if on_cpu else math.inf,
            distinct=True,
            states=("training mode",) * (model.training and bool(weights)),
            parameters=positional_names(signature_of(model)),
        )

    def _layer_call(self, observer: Observer, original: Any) -> Any:
        paddle = self.module

        def call(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if observer.thread.is_inside or not paddle.in_dynamic_mode():
                return original(layer, *args, **kwargs)
            return observer.call(
                layer, lambda: self._layer_inputs(layer, args, kwargs), original, layer, *args, **kwargs
            )

        return call

    def _layer_inputs(self, layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Inputs:
        paddle = self.module
        inputs = call_inputs(args, kwargs, paddle.Tensor, paddle.nn.Layer)
        inputs.autograd = paddle.is_grad_enabled() and any(
            not each.stop_gradient for _, each in layer.named_parameters()
        )
        return inputs

    def _predictor_run(self, observer: Observer, original: Any) -> Any:
        def run(predictor: Any, /, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            given = next(iter((*args, *kwargs.values())), None)
            return observer.call(predictor, lambda: _fed(predictor, given), original, predictor, *args, **kwargs)

        return run

    def _timed_load(self, original: Any) -> Any:
        def create_predictor(config: Any) -> Any:
            __tracebackhide__ = True
            start = time.perf_counter()
            predictor = original(config)
            with contextlib.suppress(Exception):
                self._created[predictor] = _from_config(config, (start, time.perf_counter()))
            return predictor

        return create_predictor


def _fed(predictor: Any, given: Any) -> Inputs:
    names = predictor.get_input_names()
    if given is not None:
        tensors = dict(zip(names, given, strict=False))
        return Inputs(tensors.items(), lambda: {name: each.numpy().copy() for name, each in tensors.items()})
    # No handle is kept: one that outlived the predictor would crash the process.
    shapes = [(name, _Handle(predictor.get_input_handle(name).shape())) for name in names]
    return Inputs(shapes, lambda: {name: predictor.get_input_handle(name).copy_to_cpu() for name in names})


def _from_config(config: Any, load: tuple[float, float]) -> Description:
    named = "" if config.model_from_memory() else config.prog_file() or config.model_dir()
    file = files.find_program(Path(named).absolute()) if named else None
    options = {} if config.onednn_enabled() else {"onednn": False}
    level = "none" if file and file.suffix == files.LEGACY and not config.ir_optim() else None
    settings = Settings(threads=config.cpu_math_library_num_threads(), level=level, options=options)
    return Description(
        file_name(file) if file else "Predictor",
        (file, stamp(file), settings) if file else object(),
        settings,
        file,
        missing="The predictor was made from a model in memory.",
        load=load,
        states=("on a GPU",) * config.use_gpu(),
    )
