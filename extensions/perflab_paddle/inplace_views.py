"""`inplace_views` on PIR: `reshape` becomes `reshape_`, and so on, where perflab's rules allow it."""

import dataclasses
from collections.abc import Hashable

from perflab.engines.protocol import Shapes
from perflab.graph.accounts import Plan
from perflab.graph.dataflow import Dataflow, Operation, decide_views
from perflab_paddle import pir
from perflab_paddle.signature import bytes_of

VIEWS = frozenset({"reshape", "squeeze", "unsqueeze", "flatten"})
_SOURCES = ("data", "feed")
_SINKS = ("fetch", "yield", "shadow_output")
_CONSTANTS = (pir.PARAMETER, "full", "full_int_array", "assign_value", "constant")
_PASS_BUFFERS_ON = ("if", "while", "share_data", "array_read", "array_pop", "tuple_pop", "select_input")
_SHARED = "its input shares a buffer with another value"


def is_view(op: pir.Json) -> bool:
    return pir.kind_of(op) in VIEWS and len(pir.writes(op)) == 1


def works_in_place(op: pir.Json) -> bool:
    """batch_norm_ updates only its running statistics."""
    return pir.kind_of(op).endswith("_") and pir.kind_of(op) != "batch_norm_"


def inplace_views(program: pir.Program, shapes: Shapes) -> Plan:
    sizes, fixed = _sizes(program, shapes), _fixed_values(program)
    flows = [_dataflow(block, sizes, fixed) for block in program.blocks()]
    # ONNX has no operator whose output is its input's buffer, so the shared rules don't know of these.
    passing = [op for op in program.ops() if works_in_place(op) or pir.kind_of(op) in _PASS_BUFFERS_ON]
    shared = {value for op in passing for value in pir.writes(op)}
    views = {pir.writes(op)[0]: op for op in program.ops() if is_view(op)}
    decisions = []
    for decision in (each for flow in flows for each in decide_views(flow)):
        view = views[decision.step.outputs[0]]  # type: ignore[index]
        if decision.inplace and decision.step.inputs[0] in shared:
            decision = dataclasses.replace(decision, inplace=False, reason=_SHARED)
        view["#"] += "_" * decision.inplace
        decisions.append(decision)
    return Plan(flows[0], decisions, applied=True)


def _dataflow(block: pir.Json, sizes: dict[Hashable, int], fixed: set[int]) -> Dataflow:
    steps: list[Operation] = []
    inputs, outputs = {argument["#"] for argument in block["args"]}, set()
    for op in block["ops"]:
        kind, reads, writes = pir.kind_of(op), pir.reads(op), pir.writes(op)
        if kind in _SOURCES:
            inputs.update(writes)
        elif kind in _SINKS:
            outputs.update(reads)
        elif kind != pir.PARAMETER:
            nested = (inner for body in pir.bodies(op) for each in pir.blocks_from(body) for inner in each["ops"])
            captured = tuple(value for inner in nested for value in pir.reads(inner))
            name = f"{pir.text_of(op, 'struct_name')}{kind}_{next(iter(writes), len(steps))}"
            steps.append(Operation(name, kind, tuple(reads), tuple(writes), is_view(op), captured))
    return Dataflow(tuple(steps), inputs, fixed, outputs, sizes)


def _fixed_values(program: pir.Program) -> set[int]:
    """Weights, and what is made of them alone: Paddle computes that once, and keeps it from run to run."""
    fixed: set[int] = set()
    for op in program.ops():
        reads = pir.reads(op)
        if pir.kind_of(op) in _CONSTANTS or (reads and fixed.issuperset(reads) and not pir.bodies(op)):
            fixed.update(pir.writes(op))
    return fixed


def _sizes(program: pir.Program, shapes: Shapes) -> dict[Hashable, int]:
    """Of the tensors with a dynamic dimension, only the inputs and their views have a known size."""
    sizes: dict[Hashable, int] = {value: bytes_of(kind) for value, kind in program.types.items() if -1 not in kind[1]}
    for op in program.ops():
        if pir.kind_of(op) in _SOURCES and (shape := shapes.get(pir.text_of(op, "name"))) is not None:
            sizes[pir.writes(op)[0]] = bytes_of((program.types[pir.writes(op)[0]][0], shape))
        elif is_view(op) and pir.reads(op)[0] in sizes:
            sizes[pir.writes(op)[0]] = sizes[pir.reads(op)[0]]
    return sizes
