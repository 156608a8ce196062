"""perflab's passes on a PIR program, and making its inner tensors outputs."""

import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from perflab.core.span import span
from perflab.engines.protocol import Exposure, Shapes
from perflab.graph.accounts import PassAccount, PipelineReport
from perflab.graph.passes.catalogue import PassSpec
from perflab_paddle import pir
from perflab_paddle.files import copy_weights
from perflab_paddle.fuse_reshapes import fuse_reshapes
from perflab_paddle.inplace_views import inplace_views

PASSES = ("fuse_reshapes", "inplace_views")
_NOT_COMPUTED = (pir.PARAMETER, "data", "fetch", "full", "full_int_array")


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


def _tensors(model: Path) -> dict[str, str]:
    """An operator's later results are mostly for training, and are left unwritten."""
    program = pir.Program(model)
    outputs = {pir.reads(op)[0]: pir.text_of(op, "name") for op in program.named("fetch")}
    return {
        outputs.get(number, f"value_{number}"): f"{pir.kind_of(op)} {pir.text_of(op, 'struct_name')}".strip()
        for op in program.main["ops"]
        for number in pir.writes(op)[:1]
        if pir.kind_of(op) not in _NOT_COMPUTED and number in program.types
    }


def _write(model: Path, names: Sequence[str], folder: Path) -> Path:
    program = pir.Program(model)
    fetches = program.named("fetch")
    made = {result["%"]: result for op in program.ops() for result in pir.results(op)}
    # Paddle loses a value that is fetched twice.
    outputs = {pir.text_of(op, "name") for op in fetches}
    for count, name in enumerate(each for each in names if each not in outputs):
        number = int(name.removeprefix("value_"))
        column = {"AT": {"#": "0.a_i32", "D": len(fetches) + count}, "N": "col"}
        own = {"A": [{"AT": {"#": "0.a_str", "D": name}, "N": "name"}, column], "I": [{"%": number}]}
        program.main["ops"].append(fetches[0] | own | {"O": [made[number] | {"%": max(made) + 1 + count}]})
    program.write(target := Path(tempfile.mkdtemp(dir=folder), model.name))
    copy_weights(model, target)
    return target


PIR_EXPOSURE = Exposure(_tensors, _write)
