"""The graph that OpenVINO would execute, and the passes that it prints on the way there."""

import hashlib
import os
import re
from collections import Counter
from pathlib import Path

from perflab.engines.protocol import ExecutedGraph, PassReport, Settings
from perflab.workers.capture import captured_output
from perflab_openvino.properties import without_cache
from perflab_openvino.session import compile_model

_PROFILE = "OV_ENABLE_PROFILE_PASS"
_PASS = re.compile(r"^\s+(\S+)\s+(\d+)ms ([+-])\s*$", re.MULTILINE)
_NOT_WORK = ("Const", "Input", "Output")


def inspect(model: Path, settings: Settings) -> ExecutedGraph:
    os.environ[_PROFILE] = "1"
    try:
        with captured_output() as log:
            compiled = compile_model(model, without_cache(settings))
    finally:
        del os.environ[_PROFILE]
    rewrites: Counter[str] = Counter()
    milliseconds: Counter[str] = Counter()
    for path, spent, changed in _PASS.findall(log.text):
        name = path.rpartition("::")[2]
        rewrites[name] += changed == "+"
        milliseconds[name] += int(spent)
    # The log has whole milliseconds, so a shorter time is unknown.
    reports = [
        PassReport(name, "", "", False, True, rewrites[name], milliseconds[name] / 1e3 or None) for name in rewrites
    ]
    nodes = []
    for op in compiled.get_runtime_model().get_ordered_ops():
        info = op.get_rt_info()
        if (kind := info["layerType"].astype(str)) not in _NOT_WORK:
            shapes = [str(port.partial_shape) for port in op.outputs()]
            nodes.append((kind, info["primitiveType"].astype(str), shapes))
    fingerprint = hashlib.sha256(repr(sorted(nodes)).encode()).hexdigest()
    return ExecutedGraph(Counter(kind for kind, _, _ in nodes), fingerprint, tuple(reports))
