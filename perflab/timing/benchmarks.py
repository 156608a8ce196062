"""Callables and blocks of a cell, made into loops that can be timed."""

import ast
import contextlib
import copy
import functools
import inspect
import io
import itertools
import marshal
import re
import tokenize
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any, Protocol

from perflab.core.awaiting import settle
from perflab.core.errors import PerflabError
from perflab.core.settings import users_settings
from perflab.core.snippet import Snippet, awaits

NO_VALUE = object()
Loop = Callable[[Iterable[None]], Any]
_MARKER = re.compile(r"#\s*-{3,}\s*(.*?)(?:\s+-{3,})?\s*")


class Benchmark(Protocol):
    def prepare(self) -> Callable[[], Any]:
        """A function that runs the code once and gives its value, or NO_VALUE, or an awaitable for either."""

    def loop(self, awaited: bool) -> Loop:
        """A function that runs a new copy of the code once for each item of its argument; a coroutine if `awaited`."""

    def needs_await(self, outcome: object) -> bool: ...


class FunctionBenchmark:
    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function

    def prepare(self) -> Callable[[], Any]:
        return self._function

    def needs_await(self, outcome: object) -> bool:
        return inspect.isawaitable(outcome)

    def loop(self, awaited: bool) -> Loop:
        # Python tunes a loop to the function that it calls, so rivals must not share one.
        call = ast.parse("await function()" if awaited else "function()").body
        variables = {"function": fresh_copy(self._function)}
        return _define(_repeated(call), awaited, Snippet("", "<perflab>", {}, ""), variables)


@dataclass(frozen=True)
class Block:
    """`source` starts with blank lines, so that its line numbers are the cell's. `name` may be empty."""

    name: str
    source: str


class BlockBenchmark:
    """The block runs as the body of a function, on its own copy of the variables, so what it assigns stays its own."""

    def __init__(self, block: Block, snippet: Snippet, variables: dict[str, Any]) -> None:
        self._source = block.source
        self._snippet = snippet
        self._variables = {**variables, "_perflab_none": NO_VALUE}
        self._awaited = awaits(block.source)

    def prepare(self) -> Callable[[], Any]:
        # Inside a function `return` and `break` would be accepted, so first compile the block as it stands.
        self._snippet.compile(self._source)
        self._body = self._as_function_body(ast.parse(self._source).body)
        *body, last = self._body
        if isinstance(last, ast.Expr):
            body.append(ast.copy_location(ast.Return(last.value), last))
        else:
            target = last.targets[0] if isinstance(last, ast.Assign) else None
            result = target.id if isinstance(target, ast.Name) else "_perflab_none"
            body += [last, ast.Return(ast.Name(result, ast.Load()))]
        once = _define(body, self._awaited, self._snippet, self._variables)
        return lambda: once(())

    def needs_await(self, outcome: object) -> bool:
        return self._awaited

    def loop(self, awaited: bool) -> Loop:
        variables = self._variables
        if callees := {name: fresh_copy(variables[name]) for name in _only_called(self._body) & variables.keys()}:
            variables = variables | callees
        return _define(_repeated(self._body), awaited, self._snippet, variables)

    def _as_function_body(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        """The block, after statements that give each name that it rebinds its starting value again."""
        variables = self._variables
        imports = list(filter(_is_module_level_import, statements))
        exec(self._snippet.compile(ast.Module(imports, [])), variables)
        body = [statement for statement in statements if statement not in imports] or [ast.Pass()]
        nodes = [node for statement in body for node in ast.walk(statement)]
        if shared := {name for node in nodes if isinstance(node, ast.Global) for name in node.names}:
            body.insert(0, ast.Global(sorted(shared)))
        updated = {ast.unparse(node.target) for node in nodes if isinstance(node, ast.AugAssign)}
        for name in updated & variables.keys():
            variables[name] = _private_copy(variables[name])
        read = {node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store)}
        code = _define(body, self._awaited, self._snippet, {}).__code__
        resets = []
        for name in sorted((read | updated) & {*code.co_varnames, *code.co_cellvars} & variables.keys()):
            variables[f"_perflab_start_{name}"] = variables[name]
            resets += ast.parse(f"{name} = _perflab_start_{name}").body
        return resets + body


def _only_called(body: list[ast.stmt]) -> set[str]:
    """Names that are called and used in no other way, so that a copy can stand in. None if the block writes globals."""
    nodes = [node for statement in body for node in ast.walk(statement)]
    if any(isinstance(node, ast.Global) for node in nodes):
        return set()
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    names = [node for node in nodes if isinstance(node, ast.Name)]
    return {node.id for node in names} - {node.id for node in names if node not in called}


def _is_module_level_import(statement: ast.stmt) -> bool:
    """A function can't hold these, so they run once, untimed."""
    if not isinstance(statement, ast.ImportFrom):
        return False
    return statement.module == "__future__" or statement.names[0].name == "*"


def _private_copy(value: Any) -> Any:
    """`xs += ...` changes a list or an array in place, which would reach the notebook and the other blocks."""
    if not any(hasattr(value, method) for method in ("__iadd__", "__ior__", "__imul__")):
        return value
    # A tensor's shallow copy shares its memory.
    return value.clone() if hasattr(value, "clone") else copy.copy(value)


async def from_blocks(snippet: Snippet, setup: list[Block], blocks: list[Block]) -> dict[str, Benchmark]:
    """Run the set-up, once and on a copy of the snippet's variables, and return the blocks by name."""
    variables = dict(snippet.variables)
    for block in setup:
        with users_settings():
            pending: Awaitable[object] | None = eval(snippet.compile(block.source), variables)
            if pending is not None:
                await settle(pending)
    return {block.name or snippet.title: BlockBenchmark(block, snippet, variables) for block in blocks}


def repeats(count: int) -> Iterable[None]:
    return itertools.repeat(None, count)


def _repeated(body: list[ast.stmt]) -> list[ast.stmt]:
    (loop,) = ast.parse("for _perflab_item in _perflab_repeats: pass").body
    assert isinstance(loop, ast.For)
    loop.body = body
    return [loop]


def _define(body: list[ast.stmt], awaited: bool, snippet: Snippet, variables: dict[str, Any]) -> Loop:
    tree = ast.parse(f"{'async ' if awaited else ''}def block(_perflab_repeats): pass")
    (function,) = tree.body
    assert isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
    function.name, function.body = "<block>", body
    made: dict[str, Loop] = {}
    exec(snippet.compile(ast.fix_missing_locations(tree)), variables, made)
    return made["<block>"]


def split_blocks(source: str) -> tuple[list[Block], list[Block]]:
    """The set-up blocks and the blocks to time. Code above the first marker is set-up too."""
    lines = source.split("\n")
    markers = _markers(source, lines)
    if not markers:
        return [], [Block("", source)]
    starts = [0, *markers]
    setup: list[Block] = []
    timed: list[Block] = []
    for start, end in zip(starts, [*markers, len(lines)], strict=True):
        body = lines[start:end]
        block = Block(markers.get(start, "setup"), "\n" * start + "\n".join(body))
        if block.name.lower() == "setup":
            setup.append(block)
        elif not any(line.strip() and not line.lstrip().startswith("#") for line in body):
            raise PerflabError(f"The block {block.name!r} has no code.")
        elif any(block.name == other.name for other in timed):
            raise PerflabError(f"Two blocks are called {block.name!r}. Give each its own name.")
        else:
            timed.append(block)
    return setup, timed


def _markers(source: str, lines: list[str]) -> dict[int, str]:
    """Each marker's name by its line number. What looks like one inside a string is none."""
    quoted: set[int] = set()
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            quoted.update(range(token.start[0] + 1, token.end[0] + 1))
    found = {number: _MARKER.fullmatch(line) for number, line in enumerate(lines, 1) if number not in quoted}
    return {number: match[1] for number, match in found.items() if match and match[1]}


def fresh_copy(function: Any) -> Any:
    """It shares the original's globals, closure and defaults. What can't be copied is returned as it is.

    The place of a function's code in memory can make it several percent slower for as long as it lives. A race goes
    through many copies, so that such luck shows as noise between rounds and not as a difference between rivals.
    """
    if type(function) is functools.partial:
        return functools.partial(fresh_copy(function.func), *function.args, **function.keywords)
    if isinstance(function, MethodType):
        return MethodType(fresh_copy(function.__func__), function.__self__)
    if not isinstance(function, FunctionType):
        return function
    try:
        # `code.replace` would share the constants.
        code = marshal.loads(marshal.dumps(function.__code__))
    except ValueError:
        return function
    copy = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
