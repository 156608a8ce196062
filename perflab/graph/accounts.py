"""What a pipeline did, as plain records that a worker can send to a process with no ONNX in it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from perflab.graph.dataflow import Dataflow, Decision


class Box(NamedTuple):
    """A box of a picture. `reads` holds numbers of boxes on its side; `state` is `changed`, `kept` or `tensor`."""

    side: str
    box: int
    label: str
    state: str
    reads: str


@dataclass
class PassAccount:
    """Totals over all of a pass's runs. `picture` shows the first change that it made."""

    rewrites: int = 0
    nodes_removed: int = 0
    seconds: float = 0.0
    picture: list[Box] = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
    """`applied` says that the model was changed to follow it."""

    flow: Dataflow
    decisions: list[Decision]
    applied: bool = False

    @property
    def in_place(self) -> int:
        return sum(decision.inplace for decision in self.decisions)


@dataclass(frozen=True)
class PipelineReport:
    accounts: dict[str, PassAccount]
    operators_before: dict[str, int]
    operators_after: dict[str, int]
    plan: Plan | None
