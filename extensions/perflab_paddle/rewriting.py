"""Running perflab's passes on a PIR program."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from perflab.core.span import span
from perflab.engines.protocol import Shapes
from perflab.graph.accounts import PassAccount, PipelineReport
from perflab.graph.passes.catalogue import PassSpec
from perflab_paddle import pir
from perflab_paddle.files import copy_weights
from perflab_paddle.fuse_reshapes import fuse_reshapes
from perflab_paddle.inplace_views import inplace_views

PASSES = ("fuse_reshapes", "inplace_views")


def rewrite(
    source: Path, specs: Sequence[PassSpec], target: Path | None, shapes: Shapes, announce: Callable[[str], object]
) -> PipelineReport:
    program, accounts, plan = pir.Program(source), {}, None
    before = _operators(program)
    for spec in specs:
        announce(spec.name)
        nodes, began = _operators(program).total(), time.perf_counter()
        with span(spec.name, "pass"):
            if spec.stage == "analysis":
                plan = inplace_views(program, shapes)
                rewrites = plan.in_place
            else:
                rewrites = fuse_reshapes(program)
        seconds = time.perf_counter() - began
        accounts[spec.name] = PassAccount(rewrites, nodes - _operators(program).total(), seconds)
    announce("")
    if target:
        program.write(target)
        copy_weights(source, target)
    return PipelineReport(accounts, dict(before), dict(_operators(program)), plan)


def _operators(program: pir.Program) -> Counter[str]:
    return Counter(pir.kind_of(op) for op in program.ops() if op["#"] != pir.PARAMETER)
