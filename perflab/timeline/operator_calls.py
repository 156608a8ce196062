"""Operators' calls in one schema, whichever engine's profiler saw them, and their sums for each node."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple


class Call(NamedTuple):
    """`seconds` leaves out the operators that this one ran. What an engine doesn't give is None or NaN.

    Unless it is `exact`, `seconds` is the node's mean, and says nothing of this one call.
    """

    op: str
    node: str | None
    seconds: float
    module: str | None = None
    shapes: str | None = None
    device: str | None = None
    flops: float = math.nan
    bytes: float = math.nan
    exact: bool = True


@dataclass
class NodeTotal:
    op: str
    node: str | None
    module: str | None
    shapes: str | None
    device: str | None
    calls: int = 0
    total_s: float = 0.0
    min_s: float = math.inf
    max_s: float = 0.0
    flops: float = 0.0
    bytes: float = 0.0


def add_up(calls: Iterable[Call]) -> list[NodeTotal]:
    """Where a node's shapes vary, its first are given, followed by an ellipsis."""
    totals: dict[tuple[str | None, ...], NodeTotal] = {}
    for call in calls:
        key = call.op, call.node, call.module, call.device
        if (total := totals.get(key)) is None:
            total = totals[key] = NodeTotal(call.op, call.node, call.module, call.shapes, call.device)
        elif total.shapes and call.shapes != total.shapes and not total.shapes.endswith("…"):
            total.shapes += " …"
        total.calls += 1
        total.total_s += call.seconds
        extremes = min(total.min_s, call.seconds), max(total.max_s, call.seconds)
        total.min_s, total.max_s = extremes if call.exact else (math.nan, math.nan)
        total.flops += call.flops
        total.bytes += call.bytes
    return list(totals.values())


def show_shapes(inputs: Iterable[Iterable[int]], outputs: Iterable[Iterable[int]] = ()) -> str | None:
    """As in `2x4, 4x3 → 2x3`."""
    taken, given = (", ".join("x".join(map(str, each)) or "scalar" for each in side) for side in (inputs, outputs))
    return f"{taken} → {given}".lstrip() if given else taken or None
