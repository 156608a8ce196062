"""Running the code under study exactly once. What these functions call is the root of a profile."""

import ast
import inspect
from collections.abc import Awaitable, Callable
from types import CodeType
from typing import Any

from perflab.core.awaiting import settle
from perflab.core.snippet import Snippet


def prepare(target: Callable[[], object] | Snippet) -> Callable[[], Awaitable[object]]:
    """Compile `target` now, and return what runs it and gives the value of its last expression."""
    if not isinstance(target, Snippet):
        return lambda: _call(target)
    steps = _compile(target)

    async def run() -> object:
        value = None
        for code in steps:
            value = launch(eval, code, target.variables)
            if code.co_flags & inspect.CO_COROUTINE:
                value = await settle(launch_awaitable(value))
        return value

    return run


def launch(function: Callable[..., Any], *arguments: object) -> Any:
    return function(*arguments)


async def launch_awaitable(awaitable: Awaitable[object]) -> object:
    return await awaitable


async def _call(function: Callable[[], object]) -> object:
    value = launch(function)
    return await settle(launch_awaitable(value)) if inspect.iscoroutine(value) else value


def _compile(snippet: Snippet) -> list[CodeType]:
    """One code object a statement, as IPython makes them, so that each gets its own row."""
    steps = []
    for statement in snippet.parse():
        tree: ast.Expression | ast.Module
        if isinstance(statement, ast.Expr):
            tree, mode = ast.Expression(statement.value), "eval"
        else:
            tree, mode = ast.Module([statement], []), "exec"
        steps.append(compile(tree, snippet.filename, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True))
    return steps
