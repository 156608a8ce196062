"""The tensors inside a PIR program. They have only numbers, so each is called `value_NUMBER`."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from perflab.engines.protocol import Exposure
from perflab_paddle import pir
from perflab_paddle.files import copy_weights

_NOT_COMPUTED = (pir.PARAMETER, "data", "fetch", "full", "full_int_array")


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
