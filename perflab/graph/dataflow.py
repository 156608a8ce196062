"""A program as steps that read and write values, and the rules for in-place views. Nothing here knows ONNX."""

from collections import Counter
from collections.abc import Hashable, Mapping, Set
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
