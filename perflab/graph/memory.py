"""A memory plan: which buffer each activation lives in, and for which steps."""

import itertools
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from perflab.graph.dataflow import Dataflow, Operation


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
