"""Time by operator, from torch's own profiler, with marks around the modules or nodes that call them."""

import bisect
import contextlib
import math
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from perflab.core.patching import replacing
from perflab.core.paths import module_path
from perflab.engines.operators import Profile, timed
from perflab.engines.protocol import Settings
from perflab.timeline.chrome_json import Event, read_and_remove
from perflab.timeline.operator_calls import Call, show_shapes
from perflab.timeline.operator_runs import RUN_MARK, Timed, split_into_runs
from perflab.timing.turns import synchroniser
from perflab_torch.options import COMPILE
from perflab_torch.session import TorchSession

# A mark is this, a module's path, a bar and, in an exported program, the node's name.
_PLACE = "perflab in "
_KERNEL = re.compile(r"(?:graph_\d+_)?((?:cpp|triton)_\w*?fused\w*?)_\d+")
_COMPILER = re.compile(r"Torch-Compiled Region|TorchDynamo |AOTDispatcher |## Call |Compiled|Pregraph bytecode")
# The private one costs a tenth of the public one.
_mark = getattr(torch._C._profiler, "_RecordFunctionFast", torch.profiler.record_function)


class TorchOperators:
    def __init__(self, model: Path, settings: Settings, inputs: Mapping[str, Any], folder: Path) -> None:
        self._file = Path(tempfile.mkdtemp(dir=folder), "trace.json")
        session, self._running = TorchSession(model, settings), contextlib.ExitStack()
        self._device, self._session = str(session.device), session
        self.bind(inputs)
        if settings.level == COMPILE:
            from torch._inductor import config

            # Without this, the kernels that Inductor writes for a CPU make no events.
            self._running.enter_context(config.patch({"cpp.enable_kernel_profile": True}))
            self._call()
        elif session.program is not None:
            _mark_nodes(session.module)
        else:
            # Hooks would turn off the fused path of torch's transformer layers.
            self._running.enter_context(replacing(torch.nn.Module, "__call__", _marking_modules(session.module)))
        self._wait = synchroniser()
        self._profile = self._running.enter_context(torch.profiler.profile(record_shapes=True))

    def bind(self, inputs: Mapping[str, Any]) -> None:
        self._call = self._session.bind(inputs)

    def run(self) -> float:
        self._call.prepare()
        with torch.profiler.record_function(RUN_MARK):
            return timed(lambda: (self._call(), self._wait()))

    def finish(self) -> Profile:
        self._running.close()
        self._profile.export_chrome_trace(str(self._file))
        return read_profile(read_and_remove(self._file), self._device)


def read_profile(events: Sequence[Event], device: str) -> Profile:
    """Where a device ran kernels, an operator's time is that of the kernels that it launched."""
    launched: Counter[object] = Counter()
    for each in events:
        if each.cat in ("kernel", "gpu_memcpy", "gpu_memset"):
            launched[each.arguments().get("External id")] += round(each.dur * 1000)
    host = [each for each in events if each.ph == "X" and each.cat in ("cpu_op", "user_annotation")]
    marks = [each for each in host if each.name == RUN_MARK]
    wanted = [each for each in host if each.cat == "cpu_op" or each.name.startswith(_PLACE)]
    # Inputs that the model changes are made afresh between the runs.
    spans = sorted((each.ts, each.ts + each.dur) for each in marks)
    wanted = [each for each in wanted if spans and each.ts <= spans[bisect.bisect(spans, (each.ts, math.inf)) - 1][1]]
    *runs, _ = split_into_runs(marks, [each for each in wanted if not _COMPILER.match(each.name)])
    return Profile([_calls(run, device, launched) for run in runs])


def _calls(run: list[Timed], device: str, launched: Mapping[object, int]) -> list[Call]:
    """A node is one call from Python. The operators that it calls in turn have rows of their own under its name."""
    places: list[tuple[str, str]] = []
    seen: Counter[str] = Counter()
    calls = []
    for event, seconds, parent in run:
        module, node = places[parent] if parent >= 0 else ("", "")
        if event.name.startswith(_PLACE):
            module, _, node = event.name.removeprefix(_PLACE).rpartition("|")
        else:
            if not node:
                node = f"{module}/{event.name.removeprefix('aten::')}".lstrip("/")
                seen[node] += 1
                node += f"_{seen[node] - 1}" * (seen[node] > 1)
            arguments, kernel = event.arguments(), _KERNEL.fullmatch(event.name)
            shapes = show_shapes(_shapes(arguments.get("Input Dims", ())))
            seconds = launched.get(arguments.get("External id"), 0) / 1e9 if launched else seconds
            calls.append(Call(kernel[1] if kernel else event.name, node, seconds, module, shapes, device))
        places.append((module, node))
    return calls


def _shapes(dims: Sequence[Any]) -> list[list[int]]:
    """An argument that is no tensor has no sizes, and a list of tensors has a list of them."""
    return [shape for each in dims if each for shape in (each if isinstance(each[0], list) else [each])]


def _marking_modules(root: Any) -> Callable[[Any], Any]:
    names = {id(part): f"{_PLACE}{module_path(name)}|" for name, part in root.named_modules()}

    def wrap(original: Any) -> Any:
        def call(module: Any, /, *arguments: Any, **keywords: Any) -> Any:
            with _mark(names[id(module)]) if id(module) in names else contextlib.nullcontext():
                return original(module, *arguments, **keywords)

        return call

    return wrap


def _mark_nodes(program: Any) -> None:
    def marked(operator: Any, name: str) -> Any:
        def call(*arguments: Any, **keywords: Any) -> Any:
            with _mark(name):
                return operator(*arguments, **keywords)

        return call

    for part in program.modules():
        if isinstance(part, torch.fx.GraphModule):
            for node in part.graph.nodes:
                if isinstance(node.target, torch._ops.OpOverload):
                    path, _ = [("", None), *node.meta.get("nn_module_stack", {}).values()][-1]
                    node.target = marked(node.target, f"{_PLACE}{module_path(path)}|{node.name}")
            part.recompile()
