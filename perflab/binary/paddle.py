"""The weights of a Paddle inference model, read without Paddle.

The file of weights is one tensor after another with no names, in the order of the names that the program gives them.
"""

import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from perflab.binary.blob import Blob, Damaged
from perflab.binary.image import as_text
from perflab.binary.weights import Model, Weight
from perflab.core import limits
from perflab.core.errors import PerflabError
from perflab.core.files import is_paddle_json

_PIR, _LEGACY, _WEIGHTS = ".json", ".pdmodel", ".pdiparams"
_DENSE_TENSOR = 7
_MOST_DIMS = 64
_TYPES = {0: ("bool", 1), 1: ("int16", 2), 2: ("int32", 4), 3: ("int64", 8), 4: ("float16", 2), 5: ("float32", 4)}
_TYPES |= {6: ("float64", 8), 20: ("uint8", 1), 21: ("int8", 1), 22: ("bfloat16", 2), 23: ("complex64", 8)}
_TYPES |= {24: ("complex128", 16), 32: ("float8e4m3fn", 1), 33: ("float8e5m2", 1), 36: ("uint16", 2)}
_TYPES |= {37: ("uint32", 4), 38: ("uint64", 8)}


class _Declared(NamedTuple):
    name: str
    shape: tuple[int, ...]
    module: str = ""


def paddle_model(path: Path, alone: bool) -> Model | None:
    """By its program. Alone, also by its weights or by the prefix that they share."""
    suffix = path.suffix.lower()
    if _is_program(path):
        program: Path | None = path
    elif alone and (suffix == _WEIGHTS or not os.path.exists(path)):
        prefix = path.with_suffix("") if suffix == _WEIGHTS else path
        program = next(filter(_is_program, _spellings(prefix, _PIR, _LEGACY)), None)
    elif alone and suffix in (".pdparams", ".pdopt"):
        raise PerflabError(
            f"{path.name!r} is a pickled checkpoint. Save the model with paddle.jit.save, and give that."
        )
    else:
        return None
    beside = _spellings(program.with_suffix(""), _WEIGHTS) if program else [path] * (suffix == _WEIGHTS)
    file = next(filter(os.path.isfile, beside), None)
    if not program and not file:
        return None
    declared = sorted(_declared(program)) if program else []
    if program and not file:
        notes = [f"{program.name!r} has no {_WEIGHTS} file beside it, so its weights are not counted."] * bool(declared)
        return Model("Paddle", program, [program], [], notes)
    assert file
    try:
        stored = list(_stored(Blob.open(file)))
    except Damaged as cause:
        raise cause.of(file.name) from None
    notes = []
    if [each.shape for each in declared] != [shape for _, shape, _ in stored]:
        fault = f"don't match those that {program.name!r} declares" if program else "have no program beside them"
        notes.append(f"The weights in {file.name!r} {fault}, so they have numbers and no names.")
        declared = [_Declared(f"weight {number}", ()) for number in range(len(stored))]
    weights = [
        Weight(name, dtype, shape, module or name.rpartition(".")[0], file, part.size, part.pieces)
        for (name, _, module), (dtype, shape, part) in zip(declared, stored, strict=True)
    ]
    return Model("Paddle", program, [program, file] if program else [file], weights, notes)


def _spellings(prefix: Path, *suffixes: str) -> list[Path]:
    return [Path(f"{prefix}{spelling}") for suffix in suffixes for spelling in (suffix, suffix.upper())]


def _is_program(path: Path) -> bool:
    return is_paddle_json(path) or (path.suffix.lower() == _LEGACY and os.path.isfile(path))


def _declared(program: Path) -> set[_Declared]:
    try:
        data = program.read_bytes()
        return _declared_in_pir(json.loads(data)) if program.suffix.lower() == _PIR else _declared_in_legacy(data)
    except (Damaged, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Damaged("it doesn't parse as a Paddle program").of(program.name) from None


def _declared_in_pir(document: Any) -> set[_Declared]:
    """A weight's module is that of the first operation that reads it."""
    operations = list(_operations(document["program"]))
    modules: dict[int, str] = {}
    for operation in operations:
        for each in operation.get("A", []):
            if isinstance(each, dict) and each.get("N") == "struct_name":
                modules |= {
                    value["%"]: each["AT"]["D"].strip("/") for value in operation["I"] if value["%"] not in modules
                }
    return {
        _Declared(
            as_text(each["A"][3]), tuple(map(int, each["O"]["TT"]["D"][1])), as_text(modules.get(each["O"]["%"], ""))
        )
        for each in operations
        if each["#"] == "p"
    }


def _operations(holder: Any) -> Iterator[Any]:
    for region in holder.get("regions", []):
        for block in region["blocks"]:
            for operation in block.get("ops", []):
                yield operation
                yield from _operations(operation)


def _declared_in_legacy(data: bytes) -> set[_Declared]:
    """The numbers are those of Paddle's ProgramDesc, BlockDesc, VarDesc and VarType."""
    declared = set()
    for variable in (_fields(each) for block in _fields(data)[1] for each in _fields(block).get(3, [])):
        kind = _fields(variable[2][0])
        if variable.get(3) == [1] and kind[1] == [_DENSE_TENSOR]:
            declared.add(_Declared(as_text(variable[1][0]), _shape(_fields(_fields(kind[3][0])[1][0]))))
    return declared


def _stored(blob: Blob) -> Iterator[tuple[str, tuple[int, ...], Blob]]:
    """Each tensor has a version, its levels of offsets, another version, a description, and its values."""
    at = 0

    def number(width: int) -> int:
        nonlocal at
        at += width
        return int.from_bytes(blob.read(at - width, width, "a weight's header"), "little")

    for index in range(limits.WEIGHTS.most + 1):
        if at == blob.size:
            return
        version, levels = number(4), number(8)
        if version or levels > _MOST_DIMS:
            raise Damaged(f"there is no weight's header at byte {at - 12:,}")
        for _ in range(levels):
            length = number(8)
            at += length
        _, length = number(4), number(4)
        description = _fields(blob.read(at, min(length, 1024), "a weight's description"))
        if (kind := description.get(1, [None])[0]) not in _TYPES:
            raise Damaged(f"weight {index} has no known type")
        (dtype, width), shape = _TYPES[kind], _shape(description)
        values = blob.part(at + length, math.prod(shape) * width, f"weight {index}")
        at += length + values.size
        yield dtype, shape, values
    raise limits.WEIGHTS.refusal(repr(blob.path.name))


def _shape(description: dict[int, list[Any]]) -> tuple[int, ...]:
    shape = tuple(description.get(2, ()))
    if len(shape) > _MOST_DIMS or not all(isinstance(size, int) for size in shape):
        raise Damaged("a weight's shape makes no sense")
    return shape


def _fields(message: bytes) -> dict[int, list[Any]]:
    """A protocol buffer's values by their numbers, which takes no schema."""
    from google.protobuf import empty_pb2, unknown_fields
    from google.protobuf.message import DecodeError

    try:
        fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
    except DecodeError:
        raise Damaged("a description doesn't parse") from None
    values: dict[int, list[Any]] = {}
    for field in fields:
        values.setdefault(field.field_number, []).append(field.data if isinstance(field.data, int | bytes) else None)
    return values
