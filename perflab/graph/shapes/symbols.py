"""Whole numbers that are known only at run time."""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir


@dataclass(frozen=True, slots=True)
class Symbol:
    """`factor` times the product of some unknowns. Equal symbols are equal numbers; unequal ones may be too."""

    unknowns: tuple[int, ...]
    factor: int = 1


Dim = int | Symbol
Dims = tuple[Dim, ...]


@dataclass(frozen=True, slots=True)
class Fact:
    """None means unknown. `items` is an object array of Dim, for a small tensor of whole numbers or booleans.

    A sequence has no type or shape of its own, only `parts`.
    """

    dtype: ir.DataType | None = None
    dims: Dims | None = None
    items: Any = None
    parts: tuple["Fact", ...] = ()

    @property
    def numbers(self) -> list[int] | None:
        """The contents, flat, if all of them are known."""
        flat = None if self.items is None else list(self.items.flat)
        return flat if flat is not None and is_static(flat) else None


class Unknowns:
    """Hands out symbols: a new one each time, or the same one for the same expression."""

    def __init__(self) -> None:
        self._count = itertools.count()
        self._named: dict[Hashable, Symbol] = {}

    def fresh(self) -> Symbol:
        return Symbol((next(self._count),))

    def opaque(self) -> Symbol:
        """A number that is no tensor's size, so that arithmetic on it may overflow."""
        return Symbol((~next(self._count),))

    def named(self, expression: Hashable) -> Symbol:
        if expression not in self._named:
            self._named[expression] = self.opaque()
        return self._named[expression]


def is_static(dims: Iterable[Dim | None]) -> bool:
    return all(isinstance(dim, int) for dim in dims)


def is_size(dim: Dim) -> bool:
    """Whether it is a modest product of tensors' sizes, which can be multiplied and divided without overflow."""
    return isinstance(dim, int) or (dim.unknowns[0] >= 0 and len(dim.unknowns) <= 8 and abs(dim.factor) < 2**24)


def is_positive(dim: Dim | None) -> bool:
    """Whether it is known to be above zero. A symbol never is: a dynamic dimension may be empty."""
    return isinstance(dim, int) and dim > 0


def product(dims: Iterable[Dim]) -> Dim:
    factor = 1
    unknowns: list[int] = []
    for dim in dims:
        factor *= dim if isinstance(dim, int) else dim.factor
        unknowns += [] if isinstance(dim, int) else dim.unknowns
    return Symbol(tuple(sorted(unknowns)), factor) if unknowns and factor else factor


def quotient(whole: Dim, part: Dim) -> Dim | None:
    """`whole / part` if it divides exactly at every size where `part` isn't zero."""
    above, below = (Symbol((), dim) if isinstance(dim, int) else dim for dim in (whole, part))
    left = Counter(above.unknowns)
    left.subtract(below.unknowns)
    if not below.factor or above.factor % below.factor or min(left.values(), default=0) < 0:
        return None
    return product([Symbol(tuple(left.elements()), above.factor // below.factor)])
