"""`fuse_reshapes` on PIR: a chain of views becomes one reshape."""

import itertools
from collections import Counter

from perflab_paddle import pir
from perflab_paddle.inplace_views import is_view, works_in_place


def fuse_reshapes(program: pir.Program) -> int:
    """The number of views that went."""
    ops = list(program.ops())
    makers = {value: op for op in ops for value in pir.writes(op)}
    readers = Counter(value for op in ops for value in pir.reads(op))
    overwritten = {value for op in ops if works_in_place(op) for value in pir.reads(op)}
    numbers = itertools.count(max(makers, default=0) + 1)
    gone: set[int] = set()
    for block in program.blocks():
        kept = []
        views: dict[int, pir.Json] = {}
        for op in block["ops"]:
            if is_view(op) and _rank_is_certain(op, program, makers):
                source, result = pir.reads(op)[0], pir.writes(op)[0]
                earlier, target = views.get(source), _target(op, program, makers)
                if earlier and target and readers[source] == 1 and pir.reads(earlier)[0] not in overwritten:
                    kept.append(_constant(shape := next(numbers), target))
                    op["I"] = [{"%": pir.reads(earlier)[0]}, {"%": shape}]
                    op["A"] = [each for each in op["A"] if each["N"] == "struct_name"]
                    op["#"] = "1.reshape"
                    gone.add(id(earlier))
                views[result] = op
            kept.append(op)
        block["ops"] = [op for op in kept if id(op) not in gone]
    if gone:
        _drop_unread_constants(program)
    return len(gone)


def _target(op: pir.Json, program: pir.Program, makers: dict[int, pir.Json]) -> list[int] | None:
    """A shape that gives the view's result from any tensor of the same size."""
    dims = program.types[pir.writes(op)[0]][1]
    given = _numbers(op, makers) if pir.kind_of(op) == "reshape" else None
    # A 0 stands for the input's own dimension.
    return next((each for each in (given, dims) if each and 0 not in each and each.count(-1) <= 1), None)


def _rank_is_certain(op: pir.Json, program: pir.Program, makers: dict[int, pir.Json]) -> bool:
    """A squeeze removes a dynamic dimension only when it happens to be 1, whatever the program declares."""
    if not {pir.reads(op)[0], pir.writes(op)[0]} <= program.types.keys():
        return False
    dims = program.types[pir.reads(op)[0]][1]
    if pir.kind_of(op) != "squeeze":
        return True
    return all(dims[axis] != -1 for axis in _numbers(op, makers) or range(len(dims)))


def _numbers(op: pir.Json, makers: dict[int, pir.Json]) -> list[int] | None:
    """The view's second input, if it is a constant."""
    maker = makers.get(pir.reads(op)[1])
    values = pir.attribute(maker, "value") if maker and pir.kind_of(maker) == "full_int_array" else None
    return [each["D"] for each in values["D"]] if values else None


def _constant(number: int, values: list[int]) -> pir.Json:
    attributes = {
        "value": {"#": "0.a_array", "D": [{"#": "0.a_i64", "D": value} for value in values]},
        "dtype": {"#": "1.a_dtype", "D": "int64"},
        "place": {"#": "1.a_place", "D": [1, 0, ""]},
    }
    return {
        "#": "1.full_int_array",
        "A": [{"AT": value, "N": name} for name, value in attributes.items()],
        "I": [],
        "O": [{"%": number, "TT": {"#": "0.t_dtensor", "D": [{"#": "0.t_i64"}, [len(values)], "NCHW", [], 0]}}],
        "OA": [{"AT": {"#": "0.a_array", "D": [{"#": "0.a_bool", "D": True}]}, "N": "stop_gradient"}],
    }


def _drop_unread_constants(program: pir.Program) -> None:
    read = {value for op in program.ops() for value in pir.reads(op)}
    for block in program.blocks():
        block["ops"] = [op for op in block["ops"] if pir.kind_of(op) != "full_int_array" or pir.writes(op)[0] in read]
