"""The shapes that views give, and the views that give a shape.

A Reshape's target has two special entries. 0 copies the input's size at that position, unless `allowzero` is set.
-1 takes whatever is left, which is undefined when the other sizes multiply to zero.
"""

from collections.abc import Sequence
from typing import NamedTuple

from perflab.graph.shapes.symbols import Dim, Dims, Unknowns, is_positive, is_static, product, quotient


class View(NamedTuple):
    """`numbers` is a Reshape's target, or the axes of a Squeeze or an Unsqueeze."""

    op: str
    numbers: list[int]
    allowzero: bool = False


def reshaped(source: Dims | None, target: Sequence[Dim], allowzero: bool, unknowns: Unknowns) -> Dims:
    dims: list[Dim | None] = []
    for axis, entry in enumerate(target):
        own = _at(source, axis)
        if entry == 0 and not allowzero:
            dims.append(own)
        else:
            # A symbol that is some other size may turn out to be 0 or -1, and mean something else.
            dims.append(entry if entry == own or (isinstance(entry, int) and entry >= 0) else None)
    known = [dim for dim in dims if dim is not None]
    if source is not None and len(known) == len(dims) - 1:
        rest = quotient(product(source), product(known))
        # Where the others may multiply to zero, a -1 fails to run, or with `allowzero` skips the empty sizes.
        if all(map(is_positive, known)) or (-1 in target and (is_positive(rest) or not allowzero)):
            dims[dims.index(None)] = rest
    return tuple(unknowns.fresh() if dim is None else dim for dim in dims)


def constant_target(source: Dims | None, target: Sequence[Dim], allowzero: bool) -> View | None:
    """A Reshape with a constant target that does to `source`, at every size, what `target` does."""
    if allowzero and 0 in target and is_static(target):
        return View("Reshape", [entry for entry in target if isinstance(entry, int)], allowzero=True)
    numbers: list[int | None] = []
    for axis, entry in enumerate(target):
        own = _at(source, axis)
        if entry == 0 and allowzero and own != 0:
            return None
        if entry == 0 or entry == own:
            numbers.append(own if isinstance(own, int) else 0)
        else:
            numbers.append(entry if isinstance(entry, int) else None)
    if allowzero and -1 in numbers and 0 in numbers:
        # onnxruntime runs this on an empty tensor, and wouldn't once the size is copied by a 0.
        rest = quotient(product(source or ()), product(entry for entry in target if entry != -1))
        if None in numbers or not isinstance(rest, int) or rest <= 0:
            return None
        numbers[numbers.index(-1)] = rest
    if None in numbers and sum(map(is_positive, numbers)) != len(numbers) - 1:
        return None
    return View("Reshape", [-1 if number is None else number for number in numbers])


def reshape_between(source: Dims | None, result: Dims | None, opset: int) -> View | None:
    """A Reshape with a constant target that takes any tensor of shape `source` to `result`."""
    if result is None:
        return None
    view = constant_target(source, result, allowzero=True)
    if view and view.allowzero and opset < 14:
        copies = all(_at(source, axis) == 0 for axis, size in enumerate(result) if size == 0)
        return View("Reshape", view.numbers) if copies else None
    return view


def view_between(source: Dims | None, result: Dims | None, opset: int) -> View | None:
    """As `reshape_between`, or else the Squeeze or Unsqueeze that does it."""
    if reshape := reshape_between(source, result, opset):
        return reshape
    if source is None or result is None:
        return None
    op, short, long = ("Unsqueeze", source, result) if len(source) < len(result) else ("Squeeze", result, source)
    axes, matched = [], 0
    for axis, dim in enumerate(long):
        if matched < len(short) and dim == short[matched]:
            matched += 1
        elif dim == 1:
            axes.append(axis)
        else:
            return None
    return View(op, axes) if axes and matched == len(short) else None


def _at(dims: Dims | None, axis: int) -> Dim | None:
    return dims[axis] if dims is not None and axis < len(dims) else None
