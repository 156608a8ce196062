"""The notebook's shell, where there is one, and code from it with the variables that it sees."""

import __future__

import ast
import inspect
import re
import symtable
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType
from typing import Any

from perflab.core.errors import PerflabError
from perflab.core.paths import clipped

_MAGIC = re.compile(r"^(\s*)(?:[\w, ]+=\s*)?[%!].*")
_DECLARATIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Pass)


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


class Title(str):
    """A name that was taken from the code, and not given by the user."""


def headline(source: str) -> Title:
    """The first line of code that does work, cut to the length of a name."""
    lines = [line for line in source.splitlines() if line.strip() and not line.lstrip().startswith("#")]
    # Magics are no Python, and `pass` keeps the lines' places.
    python = "\n".join(_MAGIC.sub(r"\1pass", line) for line in lines)
    try:
        working = [each.lineno - 1 for each in ast.parse(python).body if _does_work(each)]
    except (SyntaxError, ValueError, RecursionError):
        working = []
    return Title(clipped(lines[working[0] if working else 0].strip() if lines else "cell", 48))


def _does_work(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr | ast.Assign | ast.AnnAssign):
        return not isinstance(statement.value, ast.Constant)
    return not isinstance(statement, _DECLARATIONS)


def assigned_names(source: str) -> tuple[set[str], set[str]]:
    """The variables that the code binds at its top level, and of those the ones that it plainly assigns to."""
    try:
        table, tree = symtable.symtable(source, "<code>", "exec"), ast.parse(source)
    except (SyntaxError, ValueError):
        return set(), set()
    bound = {each.get_name() for each in table.get_symbols() if each.is_assigned() or each.is_imported()}
    targets = [
        target
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.NamedExpr)
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
    ]
    names = (each for target in targets for each in ast.walk(target) if isinstance(each, ast.Name))
    return bound, bound & {each.id for each in names if isinstance(each.ctx, ast.Store)}
