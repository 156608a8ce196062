"""Time by operator type, from Paddle's own profiler, which doesn't say which node an event was."""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from paddle import profiler

from perflab.engines.operators import Profile, timed
from perflab.engines.protocol import Settings
from perflab.timeline.chrome_json import read_and_remove
from perflab.timeline.dialects import without_duration
from perflab.timeline.operator_calls import Call, show_shapes
from perflab.timeline.operator_runs import RUN_MARK, Timed, split_into_runs
from perflab_paddle.session import PaddleSession
from perflab_paddle.tracing import start_profiler, stop_profiler


class PaddleOperators:
    def __init__(self, model: Path, settings: Settings, inputs: Mapping[str, Any], folder: Path) -> None:
        self._file = Path(tempfile.mkdtemp(dir=folder), "trace.json")
        self._call = PaddleSession(model, settings).bind(inputs)
        self._profiler = start_profiler(record_shapes=True)

    def run(self) -> float:
        with profiler.RecordEvent(RUN_MARK):
            return timed(self._call)

    def finish(self) -> Profile:
        stop_profiler(self._profiler)
        self._profiler.export(str(self._file), "json")
        events = [each for each in read_and_remove(self._file) if each.ph == "X"]
        marks = [each for each in events if each.name.startswith(RUN_MARK)]
        *runs, _ = split_into_runs(marks, [each for each in events if each.cat == "Operator"])
        return Profile([list(map(_call, run)) for run in runs])


def _call(found: Timed) -> Call:
    op = re.sub(r"^(pd_op|onednn_op)\.|_instruction$", "", without_duration(found.event.name))
    shapes = [shape for group in found.event.arguments().get("input_shapes", {}).values() for shape in group]
    return Call(op, None, found.seconds, shapes=show_shapes(shapes), device="cpu")
