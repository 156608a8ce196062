"""The contents of the small integer tensors that shapes are computed with."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from perflab.graph.nodes import attribute
from perflab.graph.shapes.symbols import Dim, Fact, Symbol, Unknowns, is_size, is_static, product, quotient

MOST_ITEMS = 64
TRACKED = (ir.DataType.INT64, ir.DataType.INT32, ir.DataType.BOOL)
Rule = Callable[[ir.Node, list[Fact], Fact, Unknowns], Any]


def contents_of(node: ir.Node, given: list[Fact], result: Fact, unknowns: Unknowns) -> Any:
    """The items of the node's one output, whose type and static shape `result` has; or None."""
    rule = _RULES.get(node.op_type)
    try:
        items = rule(node, given, result, unknowns) if rule else None
        if items is None:
            return None
        items = np.array(items, dtype=object).reshape(result.dims)
    except (AttributeError, TypeError, IndexError, ValueError):
        # An operand's contents are unknown, or the node could never run.
        return None
    limit = 2**63 if result.dtype == ir.DataType.INT64 else 2**31
    # Past 64 bits a number wraps, and a symbol might already do so in fewer.
    fits = all(-limit <= item < limit if isinstance(item, int) else limit == 2**63 for item in items.flat)
    return items if fits else None


def integers(node: ir.Node, given: list[Fact], index: int, name: str) -> list[int] | None:
    """Numbers that older opsets give as the attribute `name`, and newer ones as the input at `index`."""
    if name in node.attributes:
        return list(attribute(node, name))
    return given[index].numbers if index < len(given) else None


def _shape(node: ir.Node, given: list[Fact], result: Fact, unknowns: Unknowns) -> Any:
    dims = given[0].dims
    return None if dims is None else dims[attribute(node, "start", 0) : attribute(node, "end")]


def _size(node: ir.Node, given: list[Fact], result: Fact, unknowns: Unknowns) -> Any:
    return None if given[0].dims is None else product(given[0].dims)


def _unchanged(node: ir.Node, given: list[Fact], result: Fact, unknowns: Unknowns) -> Any:
    return given[0].items


def _cast(node: ir.Node, given: list[Fact], result: Fact, unknowns: Unknowns) -> Any:
    if result.dtype != ir.DataType.BOOL:
        return given[0].items
    numbers = given[0].numbers
    return None if numbers is None else [int(number != 0) for number in numbers]


def _gather(node: ir.Node, given: list[Fact], result: Fact, unknowns: Unknowns) -> Any:
    return given[0].items.take(np.array(given[1].numbers, dtype=int), axis=attribute(node, "axis", 0))


def _concat(node: ir.Node, given: list[Fact], result: Fact, unknowns: Unknowns) -> Any:
    return np.concatenate([fact.items for fact in given], axis=attribute(node, "axis"))


def _transpose(node: ir.Node, given: list[Fact], result: Fact, unknowns: Unknowns) -> Any:
    return given[0].items.transpose(attribute(node, "perm"))


def _expand(node: ir.Node, given: list[Fact], result: Fact, unknowns: Unknowns) -> Any:
    shape: Any = result.dims
    return None if given[0].items is None else np.broadcast_to(given[0].items, shape)


def _filled(node: ir.Node, given: list[Fact], result: Fact, unknowns: Unknowns) -> Any:
    return np.full(result.dims, int(attribute(node, "value").numpy().flat[0]), dtype=object)


def _slice(node: ir.Node, given: list[Fact], result: Fact, unknowns: Unknowns) -> Any:
    starts, ends = integers(node, given, 1, "starts"), integers(node, given, 2, "ends")
    axes, steps = integers(node, given, 3, "axes"), integers(node, given, 4, "steps")
    if starts is None or ends is None:
        return None
    if any(found is None and index < len(given) and node.inputs[index] for index, found in ((3, axes), (4, steps))):
        return None
    window = [slice(None)] * given[0].items.ndim
    for axis, *bounds in zip(axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True):
        window[axis] = slice(*bounds)
    return given[0].items[tuple(window)]


def _where(node: ir.Node, given: list[Fact], result: Fact, unknowns: Unknowns) -> Any:
    if given[0].numbers is None or given[1].items is None or given[2].items is None:
        return None
    return np.where(given[0].items.astype(bool), given[1].items, given[2].items)


def _elementwise(node: ir.Node, given: list[Fact], result: Fact, unknowns: Unknowns) -> Any:
    if any(fact.items is None for fact in given):
        return None
    columns = (array.flat for array in np.broadcast_arrays(*(fact.items for fact in given)))
    return [_compute(node.op_type, operands, unknowns) for operands in zip(*columns, strict=True)]


def _compute(op: str, operands: tuple[Dim, ...], unknowns: Unknowns) -> Dim:
    first, last = operands[0], operands[-1]
    if op == "Mul":
        return product(operands) if is_size(product(operands)) else unknowns.named((op, operands))
    if op == "Div" and isinstance(last, int) and is_size(first) and (exact := quotient(first, last)) is not None:
        return exact
    if is_static(operands) and not (op == "Div" and last == 0):
        return int(_ARITHMETIC[op](*operands))
    if op in ("Add", "Sub") and last == 0:
        return first
    if op == "Equal" and isinstance(first, Symbol) and first == last:
        return 1
    return unknowns.named((op, operands))


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    # ONNX's integer division rounds towards zero.
    "Div": lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
    "Neg": operator.neg,
    "Not": operator.not_,
    "Equal": operator.eq,
    "Less": operator.lt,
    "Greater": operator.gt,
    "Max": lambda *numbers: max(numbers),
    "Min": lambda *numbers: min(numbers),
}
_RULES: dict[str, Rule] = {
    "Shape": _shape,
    "Size": _size,
    "Cast": _cast,
    "Gather": _gather,
    "Concat": _concat,
    "Transpose": _transpose,
    "Expand": _expand,
    "ConstantOfShape": _filled,
    "Slice": _slice,
    "Where": _where,
    **dict.fromkeys(("Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten"), _unchanged),
    **dict.fromkeys(("Mul", *_ARITHMETIC), _elementwise),
}
