"""The stages of torch's export and compilation. Every private name of torch's that they need is here."""

import contextlib
import os
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

from perflab.conversion.probe import Probe
from perflab.core import units
from perflab.core.forks import undone_in_children

CAPTURE, DECOMPOSE, TRANSLATE, OPTIMISE, SAVE = "capture", "decompose", "translate", "optimise", "save"
BUILD = "build kernels"
CACHE_VARIABLE = "TORCHINDUCTOR_CACHE_DIR"
_ONNX, _INDUCTOR = "torch.onnx._internal.exporter", "torch._inductor"
_STAGES = {
    "torch.export._trace:_export": CAPTURE,
    "torch.export.exported_program:ExportedProgram.run_decompositions": DECOMPOSE,
    "torch.export:save": SAVE,
    "torch.export.pt2_archive._package:package_pt2": SAVE,
    f"{_ONNX}._core:_prepare_exported_program_for_export": DECOMPOSE,
    f"{_ONNX}._registration:ONNXRegistry.from_torchlib": TRANSLATE,
    f"{_ONNX}._core:_exported_program_to_onnx_program": TRANSLATE,
    f"{_ONNX}._onnx_program:ONNXProgram.optimize": OPTIMISE,
    f"{_ONNX}._onnx_program:ONNXProgram.save": SAVE,
    "torch.onnx._internal.torchscript_exporter.utils:_export": SAVE,
    "torch.onnx._internal.torchscript_exporter.utils:_create_jit_graph": CAPTURE,
    "torch.onnx._internal.torchscript_exporter.utils:_model_to_graph": OPTIMISE,
    "torch.onnx._internal.torchscript_exporter.utils:_optimize_graph": TRANSLATE,
    "torch._dynamo.convert_frame:_compile": CAPTURE,
    # What is left of this, without the stages inside it, is AOTAutograd's tracing to ATen operators.
    f"{_INDUCTOR}.compile_fx:compile_fx": DECOMPOSE,
    f"{_INDUCTOR}.compile_fx:_recursive_pre_grad_passes": OPTIMISE,
    f"{_INDUCTOR}.compile_fx:_recursive_joint_graph_passes": OPTIMISE,
    f"{_INDUCTOR}.compile_fx:_recursive_post_grad_passes": OPTIMISE,
    f"{_INDUCTOR}.compile_fx:_compile_fx_inner": TRANSLATE,
    f"{_INDUCTOR}.codecache:PyCodeCache.load_by_key_path": BUILD,
    f"{_INDUCTOR}.cpp_builder:CppBuilder.build": BUILD,
    f"{_INDUCTOR}.cpu_vec_isa:VecISA.check_build": BUILD,
}


@contextlib.contextmanager
def watch(probe: Probe) -> Iterator[None]:
    for target, stage in _STAGES.items():
        probe.time_calls(target, stage)
    before, place, ours = _Tally(), os.environ.get(CACHE_VARIABLE), probe.scratch / "inductor"
    owner = os.getpid()

    def move_back() -> None:
        if probe.moves_caches:
            os.environ.pop(CACHE_VARIABLE, None)
            os.environ |= {} if place is None else {CACHE_VARIABLE: place}

    if probe.moves_caches:
        os.environ[CACHE_VARIABLE] = str(ours)
    try:
        with undone_in_children(move_back):
            yield
    finally:
        move_back()
        # Inductor remembers paths into its folder, so once it has written there the folder stays with the process.
        with contextlib.suppress(OSError):
            if os.getpid() == owner:
                ours.rmdir()
        _report(probe, before, _Tally())


class _Tally:
    """Dynamo's running totals."""

    def __init__(self) -> None:
        utils: Any = sys.modules.get("torch._dynamo.utils")
        counters = getattr(utils, "counters", {})
        self.breaks = Counter(counters.get("graph_break", {}))
        self.cache_hits = counters.get("inductor", {}).get("fxgraph_cache_hit", 0)
        self.failed_guards = {code: list(each) for code, each in getattr(utils, "guard_failures", {}).items()}


def _report(probe: Probe, before: _Tally, after: _Tally) -> None:
    probe.cached |= after.cache_hits > before.cache_hits
    breaks: Counter[str] = Counter()
    for reason, count in (after.breaks - before.breaks).items():
        breaks[reason.strip().partition("\n")[0]] += count
    recompiles = [
        {"function": code.co_qualname, "reason": str(failure).strip().partition("\n")[0].partition("  #")[0]}
        for code, failures in after.failed_guards.items()
        for failure in failures[len(before.failed_guards.get(code, ())) :]
    ]
    probe.tables["graph_breaks"] = [{"reason": reason, "count": count} for reason, count in breaks.most_common()]
    probe.tables["recompiles"] = recompiles
    if breaks:
        probe.findings.append(
            f"{units.counted(breaks.total(), 'graph break')} cut the model into pieces that are compiled apart. "
            f"The commonest cause: {breaks.most_common(1)[0][0]}"
        )
    if recompiles:
        probe.findings.append(
            f"{recompiles[0]['function']} was compiled again, because a guard failed: {recompiles[0]['reason']}"
        )
