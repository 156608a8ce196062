"""What a pass changed, and a small excerpt of the graph that shows it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import onnx_ir as ir

from perflab.graph.accounts import Box
from perflab.graph.nodes import all_nodes, constant_of, op_of

_MOST_NODES = 14
_SEEDS_TRIED = 40


class Line(NamedTuple):
    """A node by the names that it reads and writes, so that models need share no object to be compared."""

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


Snapshot = dict[Line, tuple[ir.Value | None, ...]]


def snapshot(model: ir.Model) -> Snapshot:
    def names(values: Sequence[ir.Value | None]) -> tuple[str, ...]:
        return tuple([(value.name or "") if value is not None else "" for value in values])

    return {Line(n.op_type, names(n.inputs), names(n.outputs)): tuple(n.inputs) for n in all_nodes(model.graph)}


def excerpt(before: Snapshot, after: Snapshot) -> list[Box]:
    """The largest of the first few connected changes that fits in a picture, on both sides."""
    sides = {"before": before, "after": after}
    changed = [line for own, other in ((before, after), (after, before)) for line in own if line not in other]
    changed = [line for line in changed if line.op != "Constant"]
    touching = defaultdict(list)
    for line in changed:
        for name in _tensors(line, before.get(line) or after.get(line) or ()):
            touching[name].append(line)

    def grow(seed: Line) -> list[Line]:
        group = [seed]
        for line in group:
            names = _tensors(line, before.get(line) or after.get(line) or ())
            near = dict.fromkeys(other for name in names[:_MOST_NODES] for other in touching[name][: _MOST_NODES * 2])
            group += [other for other in near if other not in group]
            if len(group) > _MOST_NODES:
                break
        return group

    groups = [grow(seed) for seed in changed[:_SEEDS_TRIED]]
    chosen = set(max(groups, key=lambda group: (len(group) <= _MOST_NODES, len(group)), default=[])[:_MOST_NODES])
    survivors = {(line.op, line.outputs) for line in before} & {(line.op, line.outputs) for line in after}
    return [box for side, lines in sides.items() for box in _boxes(side, lines, chosen, survivors)]


def _tensors(line: Line, values: tuple[ir.Value | None, ...]) -> list[str]:
    """The names that join a node to others: all but those of constants, which many share."""
    variable = [name for name, value in zip(line.inputs, values, strict=False) if name and not _is_constant(value)]
    return variable + [name for name in line.outputs if name]


def _is_constant(value: ir.Value | None) -> bool:
    return value is not None and (value.const_value is not None or op_of(value.producer()) == "Constant")


def _boxes(side: str, lines: Snapshot, chosen: set[Line], survivors: set[tuple[str, tuple[str, ...]]]) -> list[Box]:
    boxes: list[Box] = []
    makers: dict[str, int] = {}
    for line, values in lines.items():
        if line not in chosen:
            continue
        reads, shown = [], []
        for name, value in zip(line.inputs, values, strict=True):
            if name in makers or (name and not _is_constant(value)):
                if name not in makers:
                    makers[name] = len(boxes)
                    boxes.append(Box(side, len(boxes), name, "tensor", ""))
                reads.append(makers[name])
            elif (tensor := constant_of(value)) is not None and tensor.size <= 6 and tensor.dtype.is_integer():
                shown.append(str(tensor.numpy().tolist()).replace(" ", ""))
        state = "kept" if (line.op, line.outputs) in survivors else "changed"
        makers |= dict.fromkeys(filter(None, line.outputs), len(boxes))
        boxes.append(Box(side, len(boxes), " ".join([line.op, *shown]), state, " ".join(map(str, reads))))
    return boxes
