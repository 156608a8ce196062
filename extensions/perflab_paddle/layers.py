"""Layers and functions in the user's process: running them, saving them as programs, and leaving them as they were."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import paddle
from paddle.jit.dy2static.program_translator import StaticFunction
from paddle.static import InputSpec

from perflab.accuracy.comparator import Comparator
from perflab.accuracy.metrics.max_error import Limit
from perflab.accuracy.rounding import PRECISIONS, coarsest
from perflab.conversion.borrowing import attributes_restored, copier, objects_used, of_type
from perflab.conversion.protocol import Arrays, Job
from perflab.core.errors import PerflabError
from perflab.engines.example import Example, signature_of
from perflab_paddle import pir
from perflab_paddle.files import LEGACY, WEIGHTS
from perflab_paddle.hooks import SAVING


@contextlib.contextmanager
def borrow(model: Any) -> Iterator[None]:
    owners = _layers_of(model)
    layers = [layer for owner in owners for layer in owner.sublayers(include_self=True)]
    tensors = [each for owner in owners for each in (*owner.parameters(), *owner.buffers())]
    tensors = [each for each in tensors if each._is_initialized() and each.is_dense()]
    copy = copier(sum(int(each.size) * each.element_size() for each in tensors))
    copies = [(each, copy(each.numpy())) for each in tensors]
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
            for tensor, value in copies:
                if not np.array_equal(tensor.numpy(), value):
                    tensor.set_value(np.array(value))


def evaluate(model: Any, example: Example, arrays: Arrays) -> Arrays:
    return {name: tensor.numpy() for name, tensor in of_type(_call(model, example, arrays), paddle.Tensor).items()}


def to_static(job: Job) -> None:
    assert job.example is not None
    if job.wishes.sot:
        _try_sot(job, job.example)
    order = _saved_order(job, job.example)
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
        _name_outputs(program, order, job.outputs)
        prefix.with_suffix(".json").unlink()
        program.write(job.target)
        if prefix.with_suffix(WEIGHTS).exists():
            prefix.with_suffix(WEIGHTS).replace(job.target.with_suffix(WEIGHTS))


def _call(model: Any, example: Example, arrays: Arrays) -> Any:
    args, kwargs = example.fill({name: paddle.to_tensor(array) for name, array in arrays.items()})
    with paddle.no_grad():
        return _plain(model)(*args, **kwargs)


def _saved_order(job: Job, example: Example) -> list[int]:
    """The place of each of the model's outputs among the program's: Paddle sorts a dict's by key."""
    if len(job.outputs) == 1:
        return [0]
    with job.stage("first run"):
        value = _call(job.model, example, example.arrays)
    numbers = itertools.count()
    places = [next(numbers) if isinstance(each, paddle.Tensor) else None for each in paddle.utils.flatten(value)]
    return list(of_type(paddle.utils.pack_sequence_as(value, places), int).values())


def _name_outputs(program: pir.Program, order: list[int], names: Sequence[str]) -> None:
    fetches = program.named("fetch")
    if not len(fetches) == len(order) == len(names):
        raise PerflabError(
            f"Paddle saved {len(fetches)} outputs of the model's {len(names)}. Return a tuple or dict of tensors."
        )
    program.main["ops"] = [op for op in program.main["ops"] if pir.kind_of(op) != "fetch"]
    for column, (place, name) in enumerate(zip(order, names, strict=True)):
        for key, value in (("name", name), ("col", column)):
            (pir.attribute(fetches[place], key) or {})["D"] = value
        program.main["ops"].append(fetches[place])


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


def precision_of(model: Any) -> str:
    weights = (weight for layer in _layers_of(model) for weight in layer.parameters())
    return coarsest(*(str(weight.dtype).removeprefix("paddle.") for weight in weights))


def _layers_of(model: Any) -> list[Any]:
    return [each for each in objects_used(_plain(model)) if isinstance(each, paddle.nn.Layer)]


def _try_sot(job: Job, example: Example) -> None:
    """SOT translates bytecode as the model runs, and saves nothing."""
    with job.stage("first run"), borrow(job.model):
        expected = evaluate(job.model, example, example.arrays)
        translated = paddle.jit.to_static(_plain(job.model), full_graph=False, backend=None)
        comparator = Comparator(expected, Limit(PRECISIONS[precision_of(job.model)].tolerance))
        found = comparator.compare(evaluate(translated, example, example.arrays))
    if found.differs:
        job.probe.findings.append(f"Under SOT the outputs differ from the model's: {found.mismatch}.")
