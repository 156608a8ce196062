"""From the instruction at which a sample found a function to its line, and to the call that it was in."""

import ast
import dis
import linecache
import re
from types import CodeType, FrameType

from perflab.profiling.hiding import is_hosts, is_perflabs
from perflab.profiling.places import is_model, is_own_file
from perflab.profiling.record import Node, Site, Span, Spot, ThreadRecord

_OPERATORS = ("BINARY_", "COMPARE_OP", "CONTAINS_OP", "STORE_SUBSCR", "DELETE_SUBSCR", "LIST_EXTEND", "DICT_UPDATE")
_MOST_SPOTS = 40_000
_DOTTED = re.compile(r"\w+(\.\w+)*")


class Positions:
    """It remembers its look-ups, since all that a sample does holds up the user's code.

    Code is known by its id, as hashing it reads all of it. So all that is known is kept alive.
    """

    def __init__(self) -> None:
        self._own: dict[int, CodeType] = {}
        self._models: dict[int, CodeType] = {}
        self._instructions: dict[int, list[dis.Instruction]] = {}
        self._callees: list[CodeType | None] = []
        self._spots: dict[tuple[int, int, int], Spot] = {}

    def descend(self, record: ThreadRecord, stack: list[FrameType]) -> tuple[Node, list[tuple[Node, Spot]], bool]:
        """The node of a stack, outermost frame first; the user's lines on it; and whether it is in a model.

        In a recursion a line counts once, with what it calls at the deepest.
        """
        node, own, path, found, in_model = record.root, self._own, list[Node](), {}, False
        for frame in stack:
            key = id(frame.f_code)
            node = node.children.get(key) or self._enter(record, node, frame)
            path.append(node)
            if key in own:
                found[key, frame.f_lasti] = len(path)
            elif key in self._models:
                in_model = True
        spots: dict[object, tuple[int, Spot]] = {}
        for (key, offset), depth in found.items():
            callee = path[depth] if depth < len(path) else None
            spot = self._spots.get((key, offset, id(callee and callee.code))) or self._spot(key, offset, callee)
            if in_model and spot.callee and is_perflabs(spot.callee):
                # A hook stands between the caller and the model.
                spot = spot._replace(
                    callee=next((each.site for each in path[depth:] if is_model(each.site.file)), None)
                )
            if depth > spots.get((key, spot.lines), (0,))[0]:
                spots[key, spot.lines] = depth, spot
        return node, [(path[depth - 1], spot) for depth, spot in spots.values()], in_model

    def _enter(self, record: ThreadRecord, caller: Node, frame: FrameType) -> Node:
        node = record.enter(caller, frame)
        if is_model(node.site.file):
            self._models[id(frame.f_code)] = frame.f_code
        elif is_own_file(node.site.file) and not is_hosts(node.site):
            self._own[id(frame.f_code)] = frame.f_code
        return node

    def _spot(self, key: int, offset: int, callee: Node | None) -> Spot:
        if len(self._spots) > _MOST_SPOTS:
            self._spots, self._instructions, self._callees = {}, {}, []
        code, called = self._own[key], callee.code if callee else None
        if key not in self._instructions:
            self._instructions[key] = list(dis.get_instructions(code))
        lines, span = _position(self._instructions[key], offset, code.co_firstlineno)
        spot = self._spots[key, offset, id(called)] = Spot(lines, span, callee.site if callee else None)
        self._callees.append(called)
        return spot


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
