"""The conditions on sizes under which torch traced a program. The private names that reading them needs are here."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from perflab.conversion.protocol import Guard, Job

_LOST = (
    "This version of torch doesn't show the conditions under which it traced the model, so a free axis that holds "
    "only for some sizes may have gone unnoticed."
)
_SHOWN = 4


def report_guards(job: Job, program: Any) -> None:
    """Add the guards of a program that was traced in this process to the job's."""
    assert job.example is not None
    if job.wishes.dynamic:
        try:
            job.guards.extend(_guards(program, list(job.example.arrays)))
        except (AttributeError, ImportError, KeyError, ValueError):
            job.probe.findings.append(_LOST)


def report_saved_guards(job: Job, program: Any) -> None:
    """A saved program refuses other sizes, so there is nothing to compare with there. ONNX takes them."""
    try:
        conditions = [
            re.sub(r"L\['(\w+)'\]", r"\1", each).replace(".size()", ".shape") for each in program._guards_code
        ]
    except AttributeError:
        conditions = []
        job.probe.findings.append(_LOST)
    for name, tensor in _input_tensors(program).items():
        for axis, size in enumerate(tensor.shape):
            if not isinstance(size, int) and size.node.expr in program.range_constraints:
                conditions += _range(f"{name}.shape[{axis}]", program.range_constraints[size.node.expr])
    # torch adds "!= 1" wherever it could broadcast, and the graph is the same either way.
    if conditions := [each for each in dict.fromkeys(conditions) if not re.search(r"(!=|>) 1$", each)]:
        shown = " and ".join(conditions[:_SHOWN]) + " and others" * (len(conditions) > _SHOWN)
        job.probe.findings.append(
            f"The program holds only where {shown}. The converted model doesn't enforce that, and may be wrong at "
            "other sizes. Convert the module itself to have them checked."
        )


def _guards(program: Any, names: Sequence[str]) -> Iterator[Guard]:
    from torch.fx.experimental.symbolic_shapes import SymExprPrinter

    show, tensors = SymExprPrinter().doprint, _input_tensors(program).values()
    sizes = {
        (name, axis): size
        for name, tensor in zip(names, tensors, strict=True)
        for axis, size in enumerate(tensor.shape)
    }
    nodes = {axis: size.node for axis, size in sizes.items() if not isinstance(size, int)}
    yield from (Guard(f"size == {size}", {"size": axis}) for axis, size in sizes.items() if axis not in nodes)
    # torch replaces a symbol that it finds to depend on others. Its guards still use the symbol that it began with.
    axes = {str(node._expr): axis for axis, node in nodes.items() if node._expr.is_Symbol}
    axes = {str(node.expr): axis for axis, node in nodes.items() if node.expr.is_Symbol} | axes
    for axis, node in nodes.items():
        if all(str(symbol) in axes for symbol in node.expr.free_symbols):
            yield Guard(f"size == {show(node.expr)}", axes | {"size": axis})
    for symbol, bounds in program.range_constraints.items():
        if str(symbol) in axes:
            yield from (Guard(condition, axes) for condition in _range(str(symbol), bounds))
    for environment in {node.shape_env for node in nodes.values()}:
        asserted = [each for group in environment.deferred_runtime_asserts.values() for each in group]
        for guard in (*environment.guards, *asserted):
            # Other symbols stand for sizes that depend on the data.
            for condition in (guard.expr, environment.replace(guard.expr)):
                if condition.free_symbols and all(str(symbol) in axes for symbol in condition.free_symbols):
                    yield Guard(show(condition), axes)
                    break


def _range(name: str, bounds: Any) -> Iterator[str]:
    """torch starts every range at 2 or less."""
    if float(bounds.lower) > 2:
        yield f"{name} >= {bounds.lower}"
    if math.isfinite(float(bounds.upper)):
        yield f"{name} <= {bounds.upper}"


def _input_tensors(program: Any) -> dict[str, Any]:
    given = set(program.graph_signature.user_inputs)
    values = {node.name: node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")}
    return {name: value for name, value in values.items() if name in given and isinstance(value, torch.Tensor)}
