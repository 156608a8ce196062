"""A Paddle model's inputs, and whether its weights are there."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.engines.protocol import InputSpec
from perflab_paddle import pir
from perflab_paddle.files import PIR, WEIGHTS, weights_of

_LARGEST_HEADER_BYTES = 256
_LEGACY_DTYPES = {0: "bool", 1: "int16", 2: "int32", 3: "int64", 4: "float16", 5: "float32", 6: "float64"}
_LEGACY_DTYPES |= {20: "uint8", 21: "int8", 22: "bfloat16", 23: "complex64", 24: "complex128"}
_LEGACY_TENSOR = 7
Tensor = tuple[str, Sequence[int]]


def read_inputs(model: Path) -> list[InputSpec]:
    """Given no weights, or another model's, Paddle would compute garbage, so that is refused here."""
    specs, weights = _read_pir(model) if model.suffix.lower() == PIR else _read_legacy(model)
    if weights:
        _check_weights(model, sum(map(bytes_of, weights)), len(weights))
    return specs


def bytes_of(tensor: Tensor) -> int:
    dtype, dims = tensor
    bits = re.search(r"\d+$", dtype)
    return math.prod(dims) * (max(1, int(bits[0]) // 8) if bits else 1)


def read_legacy_program(model: Path) -> Any:
    from paddle.base.proto.framework_pb2 import ProgramDesc

    program = ProgramDesc()
    try:
        program.ParseFromString(model.read_bytes())
    except OSError as error:
        raise PerflabError(f"Can't read {model.name!r}: {error.strerror}.") from None
    except Exception:
        program.Clear()
    if not program.blocks or not program.blocks[0].ops:
        fault = "is cut short, or is not a Paddle program" if model.stat().st_size else "is empty"
        raise PerflabError(f"{model.name!r} {fault}.")
    return program


def _check_weights(model: Path, needed: int, count: int) -> None:
    if (file := weights_of(model)) is None:
        raise PerflabError(f"{model.name!r} keeps its weights in {model.stem + WEIGHTS!r}, which is not beside it.")
    if not needed <= (size := file.stat().st_size) <= needed + count * _LARGEST_HEADER_BYTES:
        raise PerflabError(
            f"{file.name!r} holds {units.size(size)}, but the weights of {model.name!r} take {units.size(needed)}. "
            "It is cut short, or another model's."
        )


def _read_pir(model: Path) -> tuple[list[InputSpec], list[Tensor]]:
    program = pir.Program(model)
    lookups = [pir.reads(op) for op in program.ops() if pir.kind_of(op) == "embedding"]
    rows = {ids: program.types[table][1][0] for ids, table in lookups}
    specs = []
    for op in program.named("data") + program.named("feed"):
        (value,) = pir.writes(op)
        specs.append(_spec(pir.text_of(op, "name"), program.types[value], rows.get(value)))
    weights = {op["A"][-1]: program.types.get(pir.writes(op)[0]) for op in program.ops() if op["#"] == pir.PARAMETER}
    return specs, list(filter(None, weights.values()))


def _read_legacy(model: Path) -> tuple[list[InputSpec], list[Tensor]]:
    program = read_legacy_program(model)
    tensors: dict[str, Tensor] = {}
    weights: dict[str, Tensor] = {}
    for variable in (each for block in program.blocks for each in block.vars if each.type.type == _LEGACY_TENSOR):
        tensor = variable.type.dense_tensor.tensor
        tensors[variable.name] = _LEGACY_DTYPES.get(tensor.data_type, "undefined"), list(tensor.dims)
        weights |= {variable.name: tensors[variable.name]} if variable.persistable else {}
    feeds, rows = {}, {}
    for op in program.blocks[0].ops:
        arguments = {each.parameter: each.arguments for each in (*op.inputs, *op.outputs)}
        if op.type == "feed":
            feeds[next(each.i for each in op.attrs if each.name == "col")] = arguments["Out"][0]
        elif op.type.startswith("lookup_table"):
            rows[arguments["Ids"][0]] = tensors[arguments["W"][0]][1][0]
    return [_spec(name, tensors[name], rows.get(name)) for _, name in sorted(feeds.items())], list(weights.values())


def _spec(name: str, tensor: Tensor, limit: int | None) -> InputSpec:
    return InputSpec(name, tensor[0], tuple(None if size < 0 else size for size in tensor[1]), limit=limit)
