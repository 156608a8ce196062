"""Learning from onnxruntime's log which transformers ran, and what they did."""

import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import onnxruntime as ort

from perflab.engines.onnxruntime.providers import (
    CPU,
    TELLS_PLACEMENTS,
    Placement,
    chosen_provider,
    placements,
    require_nodes,
)
from perflab.engines.onnxruntime.session import create_session
from perflab.engines.protocol import Settings
from perflab.workers.capture import captured_output

_LINE = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+) \[I:[^\n]*? GraphTransformer (\S+) modified: (\d)")
_PLACED = re.compile(r"placed on \[(\w+)\]\. Number of nodes: (\d+)")


@dataclass
class Activity:
    """`rewrites` counts the sweeps over the graph in which the transformer changed it."""

    rewrites: int = 0
    seconds: float | None = None


@dataclass(frozen=True)
class Load:
    """`transformers` are in the order in which they first ran. `placements` is empty for the CPU's provider."""

    transformers: dict[str, Activity]
    placements: list[Placement]


def load_logged(model: Path | bytes, settings: Settings, options: ort.SessionOptions) -> Load:
    provider = chosen_provider(settings)[0]
    from_log = provider != CPU and not TELLS_PLACEMENTS
    options.log_severity_level = 0 if from_log else 1
    with captured_output() as log:
        session = create_session(model, settings, options)
    if not from_log:
        return Load(parse(log.text), placements(session) if provider != CPU else [])
    placed = [Placement(name, "node", "") for name, count in _PLACED.findall(log.text) for _ in range(int(count))]
    require_nodes(placed, provider)
    return Load(parse(log.text), placed)


def parse(log: str) -> dict[str, Activity]:
    """A line is written as each transformer ends, so one's time is the gap since the line before."""
    activities: dict[str, Activity] = {}
    previous = None
    for stamp, name, modified in _LINE.findall(log):
        now = datetime.fromisoformat(stamp)
        activity = activities.setdefault(name, Activity())
        activity.rewrites += int(modified)
        if previous is not None:
            activity.seconds = (activity.seconds or 0.0) + (now - previous).total_seconds()
        previous = now
    return activities
