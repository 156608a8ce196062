"""The shapes in sequences of tensors, which is how exporters write `split` and `unbind`."""

import onnx_ir as ir

from perflab.graph.nodes import attribute, operand
from perflab.graph.shapes.symbols import Fact

_MOST_PARTS = 1024


def split_to_sequence(node: ir.Node, given: list[Fact]) -> Fact:
    dims, axis = given[0].dims, attribute(node, "axis", 0)
    if dims is None or not -len(dims) <= axis < len(dims):
        return Fact()
    axis %= len(dims)
    whole, single = dims[axis], operand(node, 1) is None
    sizes = [1] if single else given[1].numbers
    if sizes and (single or given[1].dims == ()):
        # One number is the size of every part but the last.
        if not isinstance(whole, int) or not 0 < whole <= sizes[0] * _MOST_PARTS:
            return Fact()
        sizes = [min(sizes[0], whole - start) for start in range(0, whole, sizes[0])]
    if not sizes:
        return Fact()
    kept = not single or attribute(node, "keepdims", 1)
    shapes = [(*dims[:axis], *([size] if kept else []), *dims[axis + 1 :]) for size in sizes]
    return Fact(parts=tuple(Fact(given[0].dtype, shape) for shape in shapes))


def sequence_at(node: ir.Node, given: list[Fact]) -> Fact:
    parts, index = given[0].parts, given[1].numbers
    return parts[index[0]] if index and -len(parts) <= index[0] < len(parts) else Fact()


RULES = {"SplitToSequence": split_to_sequence, "SequenceAt": sequence_at}
