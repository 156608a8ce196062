"""The notebook's shell, where there is one, and code from it with the variables that it sees."""

import __future__

import ast
import inspect
import linecache
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType
from typing import Any

from perflab.core.errors import PerflabError
from perflab.core.paths import clipped

# For IPython 7, which keeps no such record: the cell that each of perflab's own snippets came from.
_snippet_cells: dict[str, int] = {}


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


def current_shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def in_kernel() -> bool:
    return getattr(current_shell(), "kernel", None) is not None


def plain_name(code_name: str) -> str:
    """IPython 7.34 gives a cell's statements names of its own, where Python and later versions say `<module>`."""
    return "<module>" if code_name.startswith("<cell line: ") else code_name


def name_snippet(shell: Any, source: str, number: int, typed: str) -> str:
    """A file name for code from In[number], by which tracebacks and profiles find its lines."""
    filename: str = shell.compile.cache(source, number, raw_code=typed)
    _snippet_cells[filename] = number
    return filename


def cell_label(filename: str) -> str | None:
    """`Cell 3` for the file name that IPython gave to the code of In[3]."""
    shell = current_shell()
    if shell and not hasattr(shell.compile, "format_code_name"):
        number = _snippet_cells.get(filename) or _cell_with_text_of(shell, filename)
        return f"Cell {number}" if number else None
    known = shell.compile.format_code_name(filename) if shell else None
    digits = "".join(filter(str.isdigit, known[1])) if known else ""
    return f"Cell {digits}" if digits else None


def _cell_with_text_of(shell: Any, filename: str) -> int | None:
    if not (entry := getattr(linecache, "_ipython_cache", {}).get(filename)):
        return None
    text, cells = "".join(entry[2]).rstrip("\n"), shell.history_manager.input_hist_parsed
    return next((number for number in reversed(range(len(cells))) if cells[number] == text), None)
