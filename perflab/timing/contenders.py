"""Callables and blocks of a cell, made into loops that can be timed."""

import ast
import inspect
import itertools
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Protocol

from perflab.core.awaiting import settle
from perflab.core.snippet import Snippet, awaits
from perflab.timing.blocks import Block

NO_VALUE = object()
Loop = Callable[[Iterable[None]], Any]


class Contender(Protocol):
    def prepare(self) -> Callable[[], Any]:
        """A function that runs the code once and gives its value, or NO_VALUE, or an awaitable for either."""

    def loop(self, awaited: bool) -> Loop:
        """A function that runs the code once for each item of its argument; a coroutine one if `awaited`."""

    def needs_await(self, outcome: object) -> bool: ...


class FunctionContender:
    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function

    def prepare(self) -> Callable[[], Any]:
        return self._function

    def needs_await(self, outcome: object) -> bool:
        return inspect.isawaitable(outcome)

    def loop(self, awaited: bool) -> Loop:
        # Python tunes a loop to the function that it calls, so rivals must not share one.
        call = ast.parse("await function()" if awaited else "function()").body
        return _define(_repeated(call), awaited, "<perflab>", {"function": self._function})


class BlockContender:
    """The block runs as the body of a function, so what it assigns stays its own."""

    def __init__(self, block: Block, filename: str, variables: dict[str, Any]) -> None:
        self._source = block.source
        self._filename = filename
        self._variables = dict(variables)
        self._awaited = awaits(block.source)

    def prepare(self) -> Callable[[], Any]:
        # Inside a function `return` and `break` would be accepted, so first compile the block as it stands.
        compile(self._source, self._filename, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        *body, last = self._body()
        if isinstance(last, ast.Expr):
            body.append(ast.copy_location(ast.Return(last.value), last))
        else:
            named = isinstance(last, ast.Assign) and isinstance(last.targets[0], ast.Name)
            result = ast.unparse(last.targets[0]) if named and isinstance(last, ast.Assign) else "_perflab_none"
            body += [last, ast.Return(ast.Name(result, ast.Load()))]
        self._variables["_perflab_none"] = NO_VALUE
        once = _define(body, self._awaited, self._filename, self._variables)
        return lambda: once(())

    def needs_await(self, outcome: object) -> bool:
        return self._awaited

    def loop(self, awaited: bool) -> Loop:
        return _define(_repeated(self._body()), awaited, self._filename, self._variables)

    def _body(self) -> list[ast.stmt]:
        """The block, after statements that give each name that it rebinds the notebook's value again."""
        body = ast.parse(self._source, self._filename).body or [ast.Pass()]
        code = _define(body, self._awaited, self._filename, {}).__code__
        nodes = [node for statement in body for node in ast.walk(statement)]
        read = {node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store)}
        read |= {ast.unparse(node.target) for node in nodes if isinstance(node, ast.AugAssign)}
        resets = []
        for name in sorted(read & {*code.co_varnames, *code.co_cellvars} & self._variables.keys()):
            self._variables[f"_perflab_start_{name}"] = self._variables[name]
            resets += ast.parse(f"{name} = _perflab_start_{name}").body
        return resets + body


async def from_blocks(snippet: Snippet, setup: list[Block], blocks: list[Block]) -> dict[str, Contender]:
    """Run the set-up, once and on a copy of the snippet's variables, and return the blocks by name."""
    variables = dict(snippet.variables)
    for block in setup:
        code = compile(block.source, snippet.filename, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        pending: Awaitable[object] | None = eval(code, variables)
        if pending is not None:
            await settle(pending)
    return {block.name or snippet.title: BlockContender(block, snippet.filename, variables) for block in blocks}


def repeats(count: int) -> Iterable[None]:
    return itertools.repeat(None, count)


def _repeated(body: list[ast.stmt]) -> list[ast.stmt]:
    (loop,) = ast.parse("for _perflab_item in _perflab_repeats: pass").body
    assert isinstance(loop, ast.For)
    loop.body = body
    return [loop]


def _define(body: list[ast.stmt], awaited: bool, filename: str, variables: dict[str, Any]) -> Loop:
    tree = ast.parse(f"{'async ' if awaited else ''}def block(_perflab_repeats): pass")
    (function,) = tree.body
    assert isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
    function.name, function.body = "<block>", body
    made: dict[str, Loop] = {}
    exec(compile(ast.fix_missing_locations(tree), filename, "exec", dont_inherit=True), variables, made)
    return made["<block>"]
