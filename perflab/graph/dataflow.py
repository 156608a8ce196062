"""A program as operations that read and write values: which views may be in place, and the buffers that follow."""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Set
from dataclasses import dataclass


@dataclass(frozen=True)
class Operation:
    """A `view` only changes the shape of its first input. `captured` is what its control-flow bodies read."""

    name: str
    op: str
    inputs: tuple[Hashable, ...]
    outputs: tuple[Hashable, ...]
    view: bool = False
    captured: tuple[Hashable, ...] = ()


@dataclass(frozen=True)
class Dataflow:
    """One block of steps, in order. `sizes` has the bytes of each value whose size is known.

    A value that is neither made by a step nor listed here belongs to an enclosing block.
    """

    steps: tuple[Operation, ...]
    inputs: Set[Hashable]
    weights: Set[Hashable]
    outputs: Set[Hashable]
    sizes: Mapping[Hashable, int]


@dataclass(frozen=True)
class Decision:
    step: Operation
    inplace: bool
    reason: str
    bytes: int | None


def decide_views(flow: Dataflow) -> list[Decision]:
    """For each view, whether it may take over its input's buffer.

    Taking over changes the shape of the input itself, so nobody else may still hold it.
    """
    readers = Counter(value for step in flow.steps for value in step.inputs)
    captured = {value for step in flow.steps for value in step.captured}
    made = {value for step in flow.steps for value in step.outputs}
    decisions = []
    for step in flow.steps:
        if not step.view:
            continue
        source, result = step.inputs[0], step.outputs[0]
        obstacles = {
            "its input is a graph input": source in flow.inputs,
            "its input is a weight": source in flow.weights,
            "its input comes from outside its control-flow body": source not in made,
            "its input is a graph output": source in flow.outputs,
            "its output is a graph output": result in flow.outputs,
            "its input is used by a control-flow body": source in captured,
            "its output is used by a control-flow body": result in captured,
            "its input has another reader": readers[source] > 1,
        }
        reason = next((text for text, applies in obstacles.items() if applies), None)
        size = flow.sizes.get(source, flow.sizes.get(result))
        decisions.append(Decision(step, reason is None, reason or "it is its input's only reader", size))
    return decisions


@dataclass
class Buffer:
    """It is live from step `first` to step `last`, both included. `bytes` is None where the size is unknown."""

    values: list[Hashable]
    bytes: int | None
    first: int
    last: int


def plan_buffers(flow: Dataflow, in_place: Iterable[Operation]) -> list[Buffer]:
    """Steps run in order. A buffer is freed after its last reader; graph outputs stay. Weights have none."""
    sharing = {step.outputs[0] for step in in_place}
    homes = {value: Buffer([value], flow.sizes.get(value), 0, 0) for value in sorted(flow.inputs, key=str)}
    buffers = list(homes.values())
    for index, step in enumerate(flow.steps):
        for value in (*step.inputs, *step.captured):
            if value in homes:
                homes[value].last = index
        for value in step.outputs:
            if value in sharing:
                homes[value] = homes[step.inputs[0]]
                homes[value].values.append(value)
            elif value not in flow.weights:
                homes[value] = Buffer([value], flow.sizes.get(value), index, index)
                buffers.append(homes[value])
    for value in flow.outputs & homes.keys():
        homes[value].last = max(0, len(flow.steps) - 1)
    return buffers


def live_bytes(buffers: list[Buffer], steps: int) -> list[int]:
    """The bytes in use while each step runs, its inputs and outputs included."""
    changes = [0] * (steps + 2)
    for buffer in buffers:
        changes[buffer.first] += buffer.bytes or 0
        changes[buffer.last + 1] -= buffer.bytes or 0
    return list(itertools.accumulate(changes[:steps]))
