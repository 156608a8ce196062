"""What torch would execute: the operators of an eager call or a program, or the kernels that Inductor wrote."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from torch._dynamo.utils import counters
from torch._inductor import config
from torch._inductor.utils import run_and_get_code
from torch.utils._python_dispatch import TorchDispatchMode

from perflab.engines.protocol import ExecutedGraph, PassReport, Settings
from perflab_torch.files import read_inputs
from perflab_torch.options import COMPILE, PASSES
from perflab_torch.session import TorchSession

_CALL = re.compile(
    r"^\s+(?:\w+ = )?(?:((?:cpp|triton)_\w*?fused\w*?)_\d+|extern_kernels\.(\w+)|torch\.ops\.\w+\.(\w+))[.(]",
    re.MULTILINE,
)
_CPP_CALL = re.compile(r"^\s+(?:(cpp_fused\w*?)_\d+\(|.*?aoti_torch_(?:cpu|cuda)_(\w+)\()", re.MULTILINE)
_PASSING = re.compile(r"^\s*(?:#|//).*|\w+ = None  # .*", re.MULTILINE)


def inspect(file: Path, settings: Settings) -> ExecutedGraph:
    session, compiled = TorchSession(file, settings), settings.level == COMPILE
    shapes = settings.shapes
    zeros = {spec.name: np.zeros(shapes[spec.name], spec.dtype) for spec in read_inputs(file) if spec.name in shapes}
    counters.clear()
    if compiled:
        codes = run_and_get_code(session.bind(session.example.arrays or zeros))[1]
        text = _PASSING.sub("", "\n".join(codes))
        operators = ["".join(groups) for groups in _CALL.findall(text) or _CPP_CALL.findall(text)]
    elif session.program is not None:
        targets = [node.target for node in session.program.graph.nodes if node.op == "call_function"]
        operators = [target.__name__.partition(".")[0] for target in targets]
        text = " ".join(["exported", *operators])
    else:
        operators = _dispatched(session.bind(session.example.arrays))
        text = " ".join(operators)
    counts = {"pattern_matcher": counters["inductor"]["pattern_matcher_count"]}
    reports = []
    for name, description in PASSES.items():
        on = compiled and bool(getattr(config, name))
        reports.append(PassReport(name, description, COMPILE, True, on, counts.get(name) if on else 0, None))
    return ExecutedGraph(Counter(operators), hashlib.sha256(text.encode()).hexdigest(), tuple(reports))


def _dispatched(call: Callable[[], object]) -> list[str]:
    names = []

    class Recorder(TorchDispatchMode):  # type: ignore[misc]
        def __torch_dispatch__(self, op: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
            names.append(op.__name__.partition(".")[0])
            return op(*args, **(kwargs or {}))

    with Recorder():
        call()
    return names
