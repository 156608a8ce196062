"""From the instruction at which a sample found a function to its line, and to the call that it was in."""

import ast
import dis
import linecache
import re
from types import CodeType, FrameType
from typing import NamedTuple

from perflab.profiling.hiding import is_hosts, is_perflabs
from perflab.profiling.places import is_model, is_own_file
from perflab.profiling.record import Node, Site, Span, Spot, ThreadRecord

_OPERATORS = ("BINARY_", "COMPARE_OP", "CONTAINS_OP", "STORE_SUBSCR", "DELETE_SUBSCR", "LIST_EXTEND", "DICT_UPDATE")
_DOTTED = re.compile(r"\w+(\.\w+)*")


class _Code(NamedTuple):
    """Code that is the user's has `positions`, by an instruction's offset. It is kept alive so that its id is safe."""

    code: CodeType
    positions: dict[int, tuple[tuple[int, ...], Span | None]] | None
    is_model: bool
    is_perflabs: bool


class Positions:
    """It remembers its look-ups, since all that a sample does holds up the user's code."""

    def __init__(self) -> None:
        self._codes: dict[int, _Code] = {}

    def descend(self, record: ThreadRecord, stack: list[FrameType]) -> tuple[Node, list[tuple[Node, Spot]], bool]:
        """The node of a stack, outermost frame first; the user's lines on it; and whether it is in a model.

        In a recursion a line counts once, with what it calls at the deepest.
        """
        node, codes, in_model = record.root, self._codes, False
        found: dict[tuple[int, int], tuple[Node, _Code, Site | None]] = {}
        calling: tuple[int, int] | None = None
        for frame in stack:
            key = id(frame.f_code)
            node = node.children.get(key) or record.enter(node, frame)
            known = codes.get(key) or self._learn(frame.f_code, node.site)
            # A model's hook stands between the caller and the model.
            if calling and not known.is_perflabs:
                found[calling], calling = (*found[calling][:2], node.site), None
            if known.positions is not None:
                found[calling := (key, frame.f_lasti)] = node, known, None
            elif known.is_model:
                in_model = True
        spots: dict[object, tuple[Node, Spot]] = {}
        for (key, offset), (caller, (code, positions, _, _), callee) in found.items():
            assert positions is not None
            if offset not in positions:
                positions[offset] = _position(list(dis.get_instructions(code)), offset, code.co_firstlineno)
            lines, span = positions[offset]
            # Of two calls on one line, the one that leads out of the recursion says more.
            if callee != caller.site or (key, lines) not in spots:
                spots[key, lines] = caller, Spot(lines, span, callee)
        return node, list(spots.values()), in_model

    def _learn(self, code: CodeType, site: Site) -> _Code:
        is_own = is_own_file(site.file) and not is_hosts(site)
        self._codes[id(code)] = _Code(code, {} if is_own else None, is_model(site.file), is_perflabs(site))
        return self._codes[id(code)]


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
