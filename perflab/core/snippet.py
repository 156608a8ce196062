"""The notebook's shell, where there is one, and code from it with the variables that it sees."""

import __future__

import ast
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType
from typing import Any

from perflab.core.errors import PerflabError
from perflab.core.paths import clipped


@dataclass(frozen=True)
class Snippet:
    """Plain Python (magics already translated), as the magics hand it to commands in place of a callable.

    `filename` is the name under which IPython can show the source in a traceback. `show` receives the
    value of a closing expression, where the snippet is a cell that would have displayed it. `flags` holds the
    `__future__` imports of earlier cells.
    """

    source: str
    filename: str
    variables: dict[str, Any]
    title: str
    show: Callable[[Any], object] | None = None
    flags: int = 0

    def parse(self) -> list[ast.stmt]:
        return ast.parse(self.source, self.filename).body

    def compile(self, part: str | ast.Module | ast.Expression) -> CodeType:
        """Compile a part of the snippet as if it stood in the whole, where `await` is allowed."""
        features = " ".join(re.findall(r"^from __future__ import (.*)", self.source, re.MULTILINE))
        flags = self.flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        flags |= __future__.annotations.compiler_flag if "annotations" in features else 0
        mode = "eval" if isinstance(part, ast.Expression) else "exec"
        code: CodeType = compile(part, self.filename, mode, flags, dont_inherit=True)
        return code


def awaits(source: str) -> bool:
    """Whether `source` uses `await`, `async for` or `async with` outside any function."""
    try:
        code = compile(source, "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    return bool(code.co_flags & inspect.CO_COROUTINE)


def require_callable(function: object, role: str) -> None:
    if not callable(function):
        raise PerflabError(
            f"{role} must be a function that takes no arguments, such as lambda: f(x), not {type(function).__name__}."
        )


def title_of(code: object) -> str:
    """A default name for the result of running a snippet or a callable."""
    if isinstance(code, Snippet):
        return code.title
    function = getattr(code, "func", code)
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def headline(source: str) -> str:
    """The first line of code, cut to the length of a name."""
    lines = (line.strip() for line in source.splitlines())
    first = next((line for line in lines if line and not line.startswith("#")), "cell")
    return clipped(first, 48)
