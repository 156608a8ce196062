"""Rewriting the magics that a plain call can't serve: those that record a cell, and those whose code awaits.

This runs after IPython's own transforms, when each magic has become a call on a line of its own.
"""

import ast
from collections.abc import Iterator
from typing import Any

from perflab.core.errors import PerflabError
from perflab.core.snippet import awaits
from perflab.magics.request import find_code, read_request, translate

_MAGICS = "get_ipython().magics_manager.registry['PerflabMagics']"


def rewrite(shell: Any, lines: list[str]) -> list[str]:
    source = "".join(lines)
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return lines
    rows = source.split("\n")
    for call, line, cell in _magic_calls(tree):
        try:
            request = read_request(line, None)
            if request.invocation.help or not (request.command.code or (cell and request.command.recorder)):
                continue
            code = find_code(shell, request, cell)
        except PerflabError:
            continue  # The magic will raise it again, at its place in the cell.
        if cell is not None and request.command.recorder and len(tree.body) == 1 and call.col_offset == 0:
            start = f"{_MAGICS}.record({line!r}, {cell!r})"
            return (start + translate(shell, code.text)).splitlines(keepends=True)
        if request.command.code and shell.autoawait and awaits(translate(shell, code.text)):
            row = rows[call.lineno - 1].encode()
            awaited = f"(await {_MAGICS}.awaited({line!r}, {cell!r}, locals()))"
            rows[call.lineno - 1] = row[: call.col_offset].decode() + awaited + row[call.end_col_offset :].decode()
    return "\n".join(rows).splitlines(keepends=True)


def _magic_calls(tree: ast.AST) -> Iterator[tuple[ast.Call, str, str | None]]:
    """perflab's magics, with their line and cell, wherever `await` is allowed."""
    pending = [tree]
    while pending:
        match node := pending.pop():
            case ast.FunctionDef() | ast.Lambda() | ast.ClassDef():
                pass
            case ast.Call(
                func=ast.Attribute(attr="run_line_magic" | "run_cell_magic"),
                args=[ast.Constant("perflab"), ast.Constant(str(line)), *rest],
                keywords=[],
            ) if node.lineno == node.end_lineno:
                match rest:
                    case []:
                        yield node, line, None
                    case [ast.Constant(str(cell))] if cell.strip():
                        yield node, line, cell
            case _:
                pending.extend(ast.iter_child_nodes(node))
