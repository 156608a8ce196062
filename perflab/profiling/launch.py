"""Running the code under study exactly once. What these functions call is the root of a profile."""

import ast
import inspect
from collections.abc import Awaitable, Callable
from types import CodeType
from typing import Any

from perflab.core.awaiting import settle
from perflab.core.snippet import Snippet
from perflab.profiling.recorder import Recorder


def prepare(target: Callable[[], object] | Snippet) -> Callable[[Recorder | None], Awaitable[object]]:
    """Compile `target` now, and return what runs it and gives the value of its last expression."""
    if not isinstance(target, Snippet):
        return lambda recorder: _call(target, recorder)
    steps = _compile(target)

    async def run(recorder: Recorder | None) -> object:
        value = None
        for code in steps:
            value = launch(eval, recorder.adapt(code, target.variables) if recorder else code, target.variables)
            if code.co_flags & inspect.CO_COROUTINE:
                value = await settle(launch_awaitable(value))
        return value

    return run


def launch(function: Callable[..., Any], *arguments: object) -> Any:
    return function(*arguments)


async def launch_awaitable(awaitable: Awaitable[object]) -> object:
    return await awaitable


async def _call(function: Callable[[], object], recorder: Recorder | None) -> object:
    if recorder:
        recorder.follow(function)
    value = launch(function)
    return await settle(launch_awaitable(value)) if inspect.iscoroutine(value) else value


def _compile(snippet: Snippet) -> list[CodeType]:
    """One code object a statement, as IPython makes them, so that each gets its own row."""
    return [
        snippet.compile(ast.Expression(each.value) if isinstance(each, ast.Expr) else ast.Module([each], []))
        for each in snippet.parse()
    ]
