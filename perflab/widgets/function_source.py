"""The source of a profiled function: as the profile has it, or else as the cell or the file has it now."""

import inspect
import itertools
import os
import re
import sys
import tokenize
from typing import Any

from perflab.core.notebook import current_shell
from perflab.core.result import Result
from perflab.profiling.profile import Profile, place
from perflab.render.source_view import heated_sources
from perflab.render.view import Cell, Column, Table
from perflab.store.history import history

_MOST_LINES = 60
_LONGEST_LINE = 140
_LARGEST_FILE_BYTES = 5_000_000


def function_source(result: Result, function: Any) -> Table:
    profile = Profile.of(result)
    if (lines := profile.tables.get("lines")) is not None:
        own = lines[(lines["file"] == function.file) & (lines["first_line"] == function.line)]
        if len(own := own[own["function"] == function.function]):
            return heated_sources(Profile(profile.tables | {"lines": own}, profile.unit), None, _MOST_LINES)[0]
    block = _block(_lines(result, function.file), function) if function.line else []
    if not (block := block or function.source.splitlines()):
        cause = "it is not here, or has changed since" if function.line else "this is not Python code"
        return Table([], "Source", f"There is none to show: {cause}.", folded=False)
    shown = [text.rstrip().expandtabs()[:_LONGEST_LINE] for text in block[:_MOST_LINES]]
    margin = min((len(text) - len(text.lstrip()) for text in shown if text), default=0)
    columns = [
        Column.of("line", [str(function.line + at) for at in range(len(shown))]),
        Column("source", [Cell(text[margin:], heat=0) for text in shown], numeric=False, code=True),
    ]
    more = f"{len(block) - len(shown):,} more lines are not shown. " * (len(block) > len(shown))
    return Table(columns, f"Source of {place(function)}", f"{more}`--mode lines` times each line.", folded=False)


def _lines(result: Result, file: str) -> list[str]:
    if cell := re.fullmatch(r"Cell (\d+)", file):
        # Another kernel's cell of that number is other code.
        ours = (shell := current_shell()) and history.is_from_here(result.id) and "machine" in result.meta
        cells = shell.history_manager.input_hist_raw if ours else []
        return f"{cells[int(cell[1])]}\n".splitlines(keepends=True) if int(cell[1]) < len(cells) else []
    for root in ("", *sys.path, os.path.expanduser("~")):
        path = os.path.join(root, file)
        try:
            if file.endswith(".py") and os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_FILE_BYTES:
                with tokenize.open(path) as source:
                    return source.readlines()
        except (OSError, SyntaxError, ValueError):
            continue
    return []


def _block(lines: list[str], function: Any) -> list[str]:
    """The function's lines, if it still starts where the profile says."""
    rest, name = lines[function.line - 1 :], function.function
    if name == "<module>":
        return [] if function.source else rest
    if name.startswith("<"):
        return rest[:1] if re.search(r"\b(lambda|for)\b|[(\[{]", "".join(rest[:1])) else []
    try:
        block = list(inspect.getblock(rest))
    except (SyntaxError, tokenize.TokenError):
        return []
    head = itertools.dropwhile(lambda text: not re.match(r"\s*(async\s+def|def|class)\s", text), block)
    starts = block and re.match(r"\s*(@|async\s|def\s|class\s)", block[0])
    return block if starts and re.search(rf"\b(def|class)\s+{re.escape(name)}\b", next(head, "")) else []
