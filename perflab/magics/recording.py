"""Recording a cell while IPython itself runs it, and rewriting a magic so that it can."""

import ast
import sys
import traceback
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

from IPython.display import display

from perflab.commands.shared.defining import calling
from perflab.commands.syntax.definition import Call
from perflab.core.errors import PerflabError
from perflab.core.interrupts import InterruptGuard
from perflab.core.snippet import awaits, headline
from perflab.magics.dispatch import find_code, read_request, translate

_MAGICS = "get_ipython().magics_manager.registry['PerflabMagics']"


def record_this_cell(shell: Any, line: str, text: str) -> None:
    """Start the command's recorder now, and stop it when the running cell ends, however it ends."""
    request = read_request(line, shell.user_ns)
    assert request.command.recorder is not None
    recorder = request.command.recorder(**{"name": headline(text), **request.invocation.values})
    cell, visitors = next(_running_cells(), None), 0

    # The two events also come for a cell inside the cell, as under %%capture, and for widget messages while it awaits.
    def deepen() -> None:
        nonlocal visitors
        visitors += cell not in _running_cells()

    def finish() -> None:
        nonlocal visitors
        visitors -= cell not in _running_cells()
        if visitors >= 0:
            return
        shell.events.unregister("pre_execute", deepen)
        shell.events.unregister("post_execute", finish)
        stop_adapting()
        with calling(Call(request.command, {}, f"%%perflab {line}\n{text}".rstrip())):
            recorder.__exit__(None, None, None)
        if request.out:
            shell.user_ns[request.out] = recorder.result
        with InterruptGuard():
            display(recorder.result)

    recorder.__enter__()
    stop_adapting = _adapt_statements(shell, getattr(recorder, "_adapt", None))
    shell.events.register("pre_execute", deepen)
    shell.events.register("post_execute", finish)


def _adapt_statements(shell: Any, adapt: Callable[..., CodeType] | None) -> Callable[[], object]:
    """Pass each statement through `adapt` on its way to being run, until what this returns is called."""
    if adapt is None:
        return lambda: None
    run_code, replaced = shell.run_code, "run_code" in vars(shell)
    shell.run_code = lambda code, *rest, **options: run_code(adapt(code, shell.user_ns), *rest, **options)
    return lambda: setattr(shell, "run_code", run_code) if replaced else delattr(shell, "run_code")


def _running_cells() -> Iterator[FrameType | None]:
    """The frames in which IPython is running a cell, innermost first."""
    return (frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_code.co_name == "run_cell_async")


def rewrite(shell: Any, lines: list[str]) -> list[str]:
    """For those that record a cell, and those whose code awaits. It runs after IPython's own transforms, when each
    magic has become a call on a line of its own.
    """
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
