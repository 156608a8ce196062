"""Finding the IPython shell, where there is one, without importing IPython."""

import ast
import linecache
import re
import sys
from typing import Any

# How the first line of a cell that is being recorded begins, in tracebacks. The cell must stay valid Python.
MAGIC_LINE = "# %%perflab"
_ESCAPES = {"run_line_magic": "%", "run_cell_magic": "%%", "system": "!", "getoutput": "!"}
_TRANSLATED = re.compile(rf"(.*?)get_ipython\(\)\.({'|'.join(_ESCAPES)})\((.*)\)")
# For IPython 7, which keeps no such record: the cell that each of perflab's own snippets came from.
_snippet_cells: dict[str, int] = {}


def current_shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def in_kernel() -> bool:
    return getattr(current_shell(), "kernel", None) is not None


def plain_name(code_name: str) -> str:
    """IPython 7.34 gives a cell's statements names of its own, where Python and later versions say `<module>`."""
    return "<module>" if code_name.startswith("<cell line: ") else code_name


def as_typed(line: str) -> str:
    """IPython turns a magic or a shell command into a call. Of a cell magic, this gives the first line."""
    if not (found := _TRANSLATED.fullmatch(line)):
        return line
    try:
        words = ast.literal_eval(f"({found[3]},)")
        return f"{found[1]}{_ESCAPES[found[2]]}{' '.join(words[:2])}".rstrip()
    except (SyntaxError, ValueError, TypeError):
        return line


def name_snippet(shell: Any, source: str, number: int, typed: str) -> str:
    """A file name for code from In[number], by which tracebacks and profiles find its lines."""
    filename: str = shell.compile.cache(source, number, raw_code=typed)
    _snippet_cells[filename] = number
    return filename


def retype(filename: str, old: str, new: str) -> bool:
    """Change the source that tracebacks show of a cell, if it has this text."""
    label = cell_label(filename)
    rows = linecache.getlines(filename) if label else []
    if not label or not any(old in row for row in rows):
        return False
    # IPython 7 knows a cell only by its text.
    _snippet_cells[filename] = int(label.removeprefix("Cell "))
    rows[:] = [row.replace(old, new) for row in rows]
    return True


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
