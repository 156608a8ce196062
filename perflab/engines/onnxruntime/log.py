"""Learning from onnxruntime's log which transformers ran, and what they did."""

import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import onnxruntime as ort

from perflab.engines.capture import captured_output
from perflab.engines.onnxruntime.session import create_session
from perflab.engines.protocol import Settings

_LINE = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+) \[I:[^\n]*? GraphTransformer (\S+) modified: (\d)")


@dataclass
class Activity:
    """`rewrites` counts the sweeps over the graph in which the transformer changed it."""

    rewrites: int = 0
    seconds: float | None = None


def load_logged(model: Path | bytes, settings: Settings, options: ort.SessionOptions) -> dict[str, Activity]:
    """Load the model, and return the transformers in the order in which they first ran."""
    options.log_severity_level = 1
    with captured_output() as log:
        create_session(model, settings, options)
    return parse(log.text)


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
