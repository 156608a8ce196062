"""From the instruction at which a sample found a function to its line, and to the call that it was in."""

import ast
import dis
import linecache
import re
from types import CodeType

from perflab.profiling.places import is_model
from perflab.profiling.record import Site, Span, Spot

_OPERATORS = ("BINARY_", "COMPARE_OP", "CONTAINS_OP", "STORE_SUBSCR", "DELETE_SUBSCR", "LIST_EXTEND", "DICT_UPDATE")
_DOTTED = re.compile(r"\w+(\.\w+)*")


class Positions:
    """It remembers its look-ups. Hashing a code object reads all of it, so each is kept and known by its id."""

    def __init__(self) -> None:
        self._codes: dict[int, tuple[CodeType, list[dis.Instruction]]] = {}
        self._known: dict[tuple[int, int], tuple[tuple[int, ...], Span | None]] = {}

    def spot(self, code: CodeType, offset: int, callee: Site | None) -> Spot:
        if (key := (id(code), offset)) not in self._known:
            if id(code) not in self._codes:
                self._codes[id(code)] = code, list(dis.get_instructions(code))
            self._known[key] = _position(self._codes[id(code)][1], offset, code.co_firstlineno)
        return Spot(*self._known[key], callee)


def _position(code: list[dis.Instruction], offset: int, first_line: int) -> tuple[tuple[int, ...], Span | None]:
    """The lines that may have had the time, and the source of the expression that was running.

    Python lets the sampler in only at a call and at the end of a loop's body. The jump there takes no time, so a
    sample of it stands for the operators before it, such as `x in some_list`.
    """
    # The offset may be that of a cache entry, which follows its instruction.
    *before, here = [each for each in code if each.offset <= max(0, offset)]
    line = _line(here) or next(filter(None, map(_line, reversed(before))), first_line)
    if "JUMP_BACKWARD" not in here.opname:
        span = tuple(here.positions or ())
        return (line,), span if len(span) == 4 and None not in span else None  # type: ignore[return-value]
    lines = set()
    for each in reversed(before):
        if each.offset < here.argval or each.opname == "FOR_ITER":
            break
        if each.opname.startswith(_OPERATORS):
            lines.add(_line(each) or line)
    return tuple(sorted(lines)) or (line,), None


def _line(instruction: dis.Instruction) -> int:
    return (instruction.positions and instruction.positions.lineno) or 0


def call_name(file: str, spot: Spot) -> str:
    """As the user wrote it, where that is a plain name such as `re.sub`. Native calls have no other name."""
    callee = spot.callee
    if callee and is_model(callee.file):
        return callee.name
    match _expression(file, spot.span):
        case ast.Call(func=called) | ast.Await(value=ast.Call(func=called)):
            if _DOTTED.fullmatch(text := ast.unparse(called)):
                return text
            if isinstance(called, ast.Attribute) and not (callee and callee.name == called.attr):
                return called.attr
        case ast.Subscript(value=indexed) if callee and _DOTTED.fullmatch(text := ast.unparse(indexed)):
            return f"{text}[…]"
    return _name(callee) if callee else ""


def _name(callee: Site) -> str:
    return "" if callee.name.startswith("<") or "importlib" in callee.file else callee.qualified.rpartition(">.")[2]


def _expression(file: str, span: Span | None) -> ast.expr | None:
    if span is None:
        return None
    first, last, start, end = span
    rows = [row.encode(errors="replace") for row in linecache.getlines(file)[first - 1 : last]]
    try:
        rows[-1] = rows[-1][:end]
        return ast.parse(b"(" + b"".join(rows)[start:] + b")", mode="eval").body
    except (IndexError, SyntaxError, ValueError, RecursionError):
        return None
