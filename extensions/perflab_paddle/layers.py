"""Layers and functions in the user's process: running them, saving them as programs, and leaving them as they were."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import paddle
from paddle.jit.dy2static.program_translator import StaticFunction
from paddle.static import InputSpec

from perflab.conversion.borrowing import attributes_restored
from perflab.conversion.protocol import Arrays, Job
from perflab.core.agreement import max_error
from perflab.core.errors import PerflabError
from perflab.engines.example import Example, signature_of
from perflab_paddle import pir
from perflab_paddle.files import LEGACY, WEIGHTS
from perflab_paddle.hooks import SAVING

_SOT_TOLERANCE = 1e-4


@contextlib.contextmanager
def borrow(model: Any) -> Iterator[None]:
    owners = _layers_of(model)
    layers = [layer for owner in owners for layer in owner.sublayers(include_self=True)]
    buffers = [(buffer, buffer.clone()) for owner in owners for buffer in owner.buffers()]
    tracer = paddle.base.framework._dygraph_tracer()
    # Layer.eval() also switches the whole process out of training mode.
    with attributes_restored(layers), contextlib.ExitStack() as stack:
        if tracer is not None:
            stack.callback(setattr, tracer, "_train_mode", tracer._train_mode)
        for owner in owners:
            owner.eval()
        for layer in layers:
            # A method under to_static has its own inputs and cached programs, which are neither used nor changed.
            for name in {name for holder in (layer, *type(layer).__mro__) for name in _static_methods(holder)}:
                vars(layer)[name] = getattr(layer, name).dygraph_function
        try:
            yield
        finally:
            for buffer, value in buffers:
                buffer.set_value(value)


def evaluate(model: Any, example: Example, arrays: Arrays) -> Arrays:
    args, kwargs = example.fill({name: paddle.to_tensor(array) for name, array in arrays.items()})
    with paddle.no_grad():
        tensors = [
            each for each in paddle.utils.flatten(_plain(model)(*args, **kwargs)) if isinstance(each, paddle.Tensor)
        ]
    names = ["output"] if len(tensors) == 1 else [f"output_{index}" for index in range(len(tensors))]
    return {name: tensor.numpy() for name, tensor in zip(names, tensors, strict=True)}


def to_static(job: Job) -> None:
    assert job.example is not None
    if job.wishes.sot:
        _try_sot(job, job.example)
    specs = {}
    for name, array in job.example.arrays.items():
        shape = [None if axis in job.wishes.dynamic.get(name, ()) else size for axis, size in enumerate(array.shape)]
        specs[name] = InputSpec(shape, array.dtype.name, name)
    args, kwargs = job.example.fill(specs)
    call = signature_of(job.model).bind(*args, **kwargs)
    if call.kwargs:
        call.apply_defaults()
    if call.kwargs:
        raise PerflabError(f"Paddle can't save a model whose input {next(iter(call.kwargs))!r} is keyword-only.")
    with job.stage(SAVING):
        prefix = job.target.with_name("model")
        savable, inputs = _savable(job.model, list(call.args))
        paddle.jit.save(savable, str(prefix), input_spec=inputs)
        if prefix.with_suffix(LEGACY).exists():
            raise PerflabError("FLAGS_enable_pir_api is off, so Paddle wrote a .pdmodel. Unset it, and restart.")
        program = pir.Program(prefix.with_suffix(".json"))
        for fetch, name in zip(program.named("fetch"), job.outputs, strict=False):
            (pir.attribute(fetch, "name") or {})["D"] = name
        prefix.with_suffix(".json").unlink()
        program.write(job.target)
        if prefix.with_suffix(WEIGHTS).exists():
            prefix.with_suffix(WEIGHTS).replace(job.target.with_suffix(WEIGHTS))


def _savable(model: Any, inputs: list[Any]) -> tuple[Any, list[Any]]:
    """Paddle saves weights only with a Layer, so a function that uses some gets one around it."""
    function = _plain(model)
    if isinstance(model, paddle.nn.Layer) or not (layers := _layers_of(model)):
        return function, inputs

    class Function(paddle.nn.LayerList):  # type: ignore[misc]
        def forward(self, inputs: list[Any]) -> Any:
            return function(*inputs)

    return Function(layers), [inputs]


def _plain(model: Any) -> Any:
    return model.dygraph_function if isinstance(model, StaticFunction) else model


def _static_methods(holder: object) -> list[str]:
    return [name for name, value in vars(holder).items() if isinstance(value, StaticFunction)]


def _layers_of(model: Any) -> list[Any]:
    found = [model, getattr(model, "__self__", None), getattr(model, "class_instance", None)]
    if inspect.isfunction(function := _plain(model)):
        names = inspect.getclosurevars(function)
        found += [*names.nonlocals.values(), *names.globals.values()]
    return [each for each in found if isinstance(each, paddle.nn.Layer)]


def _try_sot(job: Job, example: Example) -> None:
    """SOT translates bytecode as the model runs, and saves nothing."""
    with job.stage("first run"), borrow(job.model):
        expected = evaluate(job.model, example, example.arrays)
        translated = paddle.jit.to_static(_plain(job.model), full_graph=False, backend=None)
        error = max_error(expected, evaluate(translated, example, example.arrays))
    if error > _SOT_TOLERANCE:
        job.probe.findings.append(f"Under SOT the outputs differ from the model's by {error:.2g}.")
