"""Arithmetic and conditions on named sizes, such as "past + 1" or "n % 2 == 0".

The text comes from a model's file, so it is read as a syntax tree and never run.
"""

import ast
import bisect
import functools
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

LARGEST_SIZE = 2**31 - 1
_LONGEST_TEXT = 1000
_Compute = Callable[[Mapping[str, int]], Any]
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    # In floats, so that a huge power overflows instead of filling the memory.
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.And: lambda *values: all(values),
    ast.Or: lambda *values: any(values),
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
# As Python, SymPy and torch spell them, in lower case.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("min", "sym_min"), min),
    **dict.fromkeys(("max", "sym_max"), max),
    **dict.fromkeys(("floor", "floortoint"), math.floor),
    **dict.fromkeys(("ceil", "ceiling", "ceiltoint"), math.ceil),
    **dict.fromkeys(("int", "trunc", "trunctoint"), math.trunc),
    **dict.fromkeys(("float", "sym_float", "tofloat"), float),
    **dict.fromkeys(("mod", "pythonmod"), operator.mod),
    **dict.fromkeys(("inttruediv", "floattruediv"), operator.truediv),
    **dict.fromkeys(("sqrt", "_sym_sqrt"), math.sqrt),
    "floordiv": operator.floordiv,
    "abs": abs,
    "round": round,
}


@dataclass(frozen=True)
class Formula:
    text: str
    names: tuple[str, ...]
    _compute: _Compute

    def value(self, sizes: Mapping[str, int]) -> int | None:
        """Rounded down; 1 or 0 for a condition; None where it is undefined, as for a division by zero."""
        try:
            return int(math.floor(self._compute(sizes)))  # noqa: RUF046
        except (ArithmeticError, TypeError, ValueError):
            return None


@functools.lru_cache(maxsize=1024)
def read_formula(text: str) -> Formula | None:
    """None if the text is anything else."""
    names: list[str] = []
    if len(text) > _LONGEST_TEXT:
        return None
    try:
        compute = _read(ast.parse(text.strip(), mode="eval").body, names)
    except (SyntaxError, ValueError, KeyError, RecursionError, MemoryError):
        return None
    return Formula(text, tuple(dict.fromkeys(names)), compute)


def solve(function: Callable[[int], int | None], wanted: int) -> int | None:
    """The least size at which a function that only rises, or only falls, has the wanted value."""
    if function(0) == wanted:
        return 0
    sign = 1 if (function(1) or 0) <= (function(LARGEST_SIZE) or 0) else -1
    size = bisect.bisect_left(range(LARGEST_SIZE), sign * wanted, 1, key=lambda size: sign * (function(size) or 0))
    return size if function(size) == wanted else None


def _read(node: ast.expr, names: list[str]) -> _Compute:
    match node:
        case ast.Constant(value=int() | float() as number):
            return lambda sizes: number
        case ast.Name(id=name):
            names.append(name)
            return lambda sizes: sizes[name]
        case ast.BinOp(left, sign, right):
            function, operands = _OPERATORS[type(sign)], [left, right]
        case ast.Compare(left, [comparison], [right]):
            function, operands = _OPERATORS[type(comparison)], [left, right]
        case ast.UnaryOp(prefix, operand):
            function, operands = _OPERATORS[type(prefix)], [operand]
        case ast.BoolOp(connective, operands):
            function = _OPERATORS[type(connective)]
        case ast.Call(ast.Name(id=called) | ast.Attribute(attr=called), operands, []):
            function = _FUNCTIONS[called.lower()]
        case _:
            raise ValueError(node)
    parts = [_read(operand, names) for operand in operands]
    return lambda sizes: function(*[part(sizes) for part in parts])
