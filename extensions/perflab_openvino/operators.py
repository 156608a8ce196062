"""Time by node, from OpenVINO's own counters.

They hold each node's mean over all runs so far, warm-up included, rounded down to a microsecond. The nth run's time
follows from two means in a row, but only to within n microseconds.
"""

import dataclasses
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from perflab.core.paths import module_path
from perflab.engines.operators import WARM_UP_RUNS, Profile, timed
from perflab.engines.protocol import Settings
from perflab.graph.costs import flops
from perflab.timeline.operator_calls import Call, show_shapes
from perflab.workers.home import at_home
from perflab_openvino import COMPILED, IR

_MOST_DOUBT = 0.25
_NO_WORK = {"Parameter", "Constant", "Result"}
_AS_IN_ONNX = {"FullyConnected": "MatMul", "MatMul": "Gemm", "Convolution": "Conv", "GroupConvolution": "Conv"}
_ONLY_MEANS = (
    "OpenVINO keeps only each node's running mean, in whole microseconds. Where that is too coarse to tell single "
    "runs apart, min and max are missing. A node that takes under a microsecond reads 0."
)


class OpenVinoOperators:
    def __init__(self, model: Path, settings: Settings, inputs: Mapping[str, Any], folder: Path) -> None:
        # Here, since `onnx_modules` may run where OpenVINO is not installed.
        from perflab_openvino.properties import without_cache
        from perflab_openvino.session import OpenVinoSession

        counting = dataclasses.replace(settings, options={**without_cache(settings).options, "PERF_COUNT": True})
        self._session = session = OpenVinoSession(model, counting)
        self._request, self._call = session.request, session.bind(inputs)
        self._device = session.device.lower()
        self._source = None if model.suffix.lower() in (IR, COMPILED) else model
        self._means: list[list[float]] = []

    def bind(self, inputs: Mapping[str, Any]) -> None:
        self._call = self._session.bind(inputs)

    def run(self) -> float:
        seconds = timed(self._call)
        self._means.append([each.real_time.total_seconds() for each in self._request.profiling_info])
        return seconds

    def finish(self) -> Profile:
        from perflab_openvino.session import executed_rows

        graph = {op.friendly_name: op for op in self._request.get_compiled_model().get_runtime_model().get_ops()}
        names = [each.node_name for each in self._request.profiling_info]
        self._known: dict[str, str | None] = (
            at_home(f"{__name__}:onnx_modules", self._source, names) if self._source else {}
        )
        times, exact = single_runs(np.array(self._means))
        calls = {
            place: self._describe(each, graph.get(each.node_name))._replace(exact=bool(exact[place]))
            for place, each in enumerate(self._request.profiling_info)
            # A node whose mean rounds down to 0 has the status of one that was fused away. The graph tells them apart.
            if each.status == each.Status.EXECUTED or (each.node_name in graph and each.node_type not in _NO_WORK)
        }
        runs = [[call._replace(seconds=row[place]) for place, call in calls.items()] for row in times.tolist()]
        notes = () if all(call.exact for call in calls.values()) else (_ONLY_MEANS,)
        rows = [
            row._replace(module=self._module(row.node)) for row in executed_rows(self._request.get_compiled_model())
        ]
        return Profile(runs, notes=notes, rows=rows)

    def _describe(self, counter: Any, op: Any) -> Call:
        name = counter.node_name
        call = Call(counter.node_type, name, 0.0, self._module(name), device=self._device)
        ports = [*op.inputs(), *op.outputs()] if op else []
        if not ports or any(port.get_partial_shape().is_dynamic for port in ports):
            return call
        inputs, outputs = ([tuple(port.get_shape()) for port in side] for side in (op.inputs(), op.outputs()))
        call = call._replace(shapes=show_shapes(inputs, outputs))
        if (like := _AS_IN_ONNX.get(call.op)) is None:
            return call
        if like == "Conv":
            # Grouped weights have one more dimension than ONNX's.
            inputs[1] = (outputs[0][1], math.prod(inputs[1]) // outputs[0][1])
        size = sum(math.prod(port.get_shape()) * port.get_element_type().bitwidth / 8 for port in ports)
        return call._replace(flops=flops(like, inputs, outputs), bytes=size)

    def _module(self, name: str) -> str:
        if (known := self._known.get(name)) is not None:
            return known
        # As OpenVINO names what it converted from torch.
        dotted = re.match(r"__module\.([^/]*)", name)
        return module_path(dotted[1]) if dotted else name.rpartition("/")[0].strip("/")


def onnx_modules(model: Path, names: list[str]) -> dict[str, str | None]:
    from perflab.graph.census import inherited_module, modules_by_name
    from perflab.graph.files import read_model

    known = modules_by_name(read_model(model).graph)
    return {name: inherited_module(name, known) for name in names}


def single_runs(means: Any) -> tuple[Any, Any]:
    """Each run's time for each node, and for which nodes that is known. The others get their mean since warm-up."""
    count = len(means)
    sums = means * np.arange(1, count + 1)[:, None]
    steady = ((sums[-1] - sums[WARM_UP_RUNS - 1]) / (count - WARM_UP_RUNS)).clip(0)
    exact = count * 1e-6 <= _MOST_DOUBT * steady
    return np.where(exact, np.diff(sums, axis=0, prepend=0).clip(0), steady), exact
