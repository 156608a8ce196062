"""From a module to ONNX, to an exported program, or to compiled code."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import onnx_ir as ir
import torch

from perflab.conversion.protocol import Arrays, Job
from perflab.engines.example import Example
from perflab.graph.source_traces import drop_source_traces
from perflab_torch import guards, hooks, modules
from perflab_torch.files import read_program


def evaluate(model: Any, example: Example, arrays: Arrays) -> Arrays:
    args, kwargs = modules.arguments(example, arrays, modules.device_in(modules.as_module(model)))
    with torch.no_grad():
        return modules.as_arrays(model(*args, **kwargs))


def to_onnx(job: Job) -> None:
    assert job.example is not None
    names = {"input_names": list(job.example.arrays), "output_names": list(job.outputs)}
    with _traceable(job) as (module, args, kwargs, dynamic):
        program = _export_onnx(job, module, args, kwargs=kwargs, dynamic_shapes=dynamic, **names)
    guards.report_guards(job, program.exported_program)
    name_dimensions(program.model, job.wishes.dynamic)
    program.save(job.target)


def program_to_onnx(job: Job) -> None:
    with job.stage("read"):
        program = read_program(job.model)[0]
    guards.report_saved_guards(job, program)
    # A program that fails inside its own `no_grad` leaves gradients off.
    with torch.set_grad_enabled(torch.is_grad_enabled()):
        _export_onnx(job, program, ()).save(job.target)


def to_exported(job: Job) -> None:
    with _traceable(job) as (module, args, kwargs, dynamic):
        program = torch.export.export(module, args, kwargs, dynamic_shapes=dynamic)
    guards.report_guards(job, program)
    _drop_private_parts(program)
    with job.target.open("wb") as stream:
        torch.export.save(program, stream)


def to_compiled(job: Job) -> Callable[[Arrays], Arrays]:
    assert job.example is not None
    module = modules.as_module(job.model)
    tensors = _tensors(job, module)
    for name, axes in job.wishes.dynamic.items():
        torch._dynamo.maybe_mark_dynamic(tensors[name], list(axes))
    args, kwargs = job.example.fill(tensors)
    with job.stage(hooks.CAPTURE):
        compiled = torch.compile(module)
    captures = job.probe.log.calls[hooks.CAPTURE]
    with job.stage("first run"), torch.no_grad():
        compiled(*args, **kwargs)
    job.probe.cached |= job.probe.log.calls[hooks.CAPTURE] == captures
    return functools.partial(evaluate, compiled, job.example)


@contextlib.contextmanager
def _plain_outputs(module: Any, job: Job) -> Iterator[None]:
    with modules.plain_outputs(module) as left_out:
        yield
    job.probe.findings += [
        f"The output {name!r} is a {kind}, not a tensor, so it was left out." for name, kind in left_out.items()
    ]


def _drop_private_parts(program: Any) -> None:
    """torch would save the example's values, and the path and source line behind each node."""
    program.example_inputs = torch.utils._pytree.tree_map_only(torch.Tensor, torch.zeros_like, program.example_inputs)
    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            node.meta.pop("stack_trace", None)


def _export_onnx(job: Job, model: Any, args: Any, **more: object) -> Any:
    if args and isinstance(args[-1], dict) and not more.get("kwargs"):
        # torch takes a last dict for the keyword arguments.
        args = (*args, {})
    program = torch.onnx.export(model, args, dynamo=True, opset_version=job.wishes.opset, verbose=False, **more)
    if job.wishes.opset not in (None, reached := program.model.opset_imports[""]):
        job.probe.findings.append(f"torch could not take the model to opset {job.wishes.opset}, and wrote {reached}.")
    drop_source_traces(program.model)
    return program


def name_dimensions(model: ir.Model, dynamic: Mapping[str, Mapping[int, str]]) -> None:
    """torch can do this too, but gives up when an argument is no tensor."""
    names: dict[str, str] = {}
    for value in model.graph.inputs:
        for axis, label in dynamic.get(value.name or "", {}).items():
            names.setdefault(str(value.shape[axis] if value.shape else None), label)
    values = [*model.graph.inputs, *(each for node in model.graph.all_nodes() for each in node.outputs)]
    for value in values if names else ():
        if value.shape is not None and not value.shape.is_static():
            value.shape = ir.Shape([_renamed(dim, names) for dim in value.shape])


def _renamed(dim: int | ir.SymbolicDim, names: Mapping[str, str]) -> int | str | None:
    if isinstance(dim, int):
        return dim
    return dim.value and re.sub(r"[A-Za-z_]\w*", lambda word: names.get(word[0], word[0]), dim.value)


def _tensors(job: Job, module: Any) -> dict[str, Any]:
    assert job.example is not None
    return {name: torch.tensor(array, device=modules.device_in(module)) for name, array in job.example.arrays.items()}


@contextlib.contextmanager
def _traceable(job: Job) -> Iterator[tuple[Any, Any, Any, Any]]:
    """The module, its positional and keyword arguments, and its dynamic dimensions as torch wants them."""
    assert job.example is not None
    module = modules.as_module(job.model)
    args, kwargs, dynamic = modules.with_free_axes(module, job.example, job.wishes.dynamic)
    with modules.named_keywords(module, kwargs), _plain_outputs(module, job):
        yield module, args, kwargs, dynamic()
