"""Recording a cell while IPython itself runs it, and rewriting a magic so that it can."""

import ast
import contextlib
import sys
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from IPython.display import display

from perflab.commands.shared.defining import calling
from perflab.commands.syntax.definition import Call
from perflab.core.errors import PerflabError
from perflab.core.interrupts import InterruptGuard
from perflab.core.notebook import MAGIC_LINE, retype
from perflab.core.snippet import awaits, headline
from perflab.magics.dispatch import find_code, read_request, translate

_MAGICS = "get_ipython().magics_manager.registry['PerflabMagics']"


def record_this_cell(shell: Any, line: str, text: str) -> None:
    """Start the command's recorder now, and stop it when the running cell ends, however it ends."""
    request = read_request(line, shell.user_ns)
    assert request.command.recorder is not None
    recorder = request.command.recorder(**{"name": headline(text), **request.invocation.values})
    cell, visitors, is_recording = next(_running_cells(), None), 0, True
    patches = contextlib.ExitStack()

    def stop(error: BaseException | None) -> None:
        nonlocal is_recording
        if is_recording:
            is_recording = False
            patches.close()
            with calling(Call(request.command, request.invocation.values, text)):
                recorder.__exit__(error and type(error), error, None)

    def show_traceback(*arguments: Any, **keywords: Any) -> Any:
        """Formatting it takes long, and is no part of the cell's time."""
        try:
            if next(_running_cells(), None) is cell and sys._getframe(1).f_code.co_name == "run_code":
                stop(sys.exception())
        finally:
            original(*arguments, **keywords)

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
        stop(getattr(shell.last_execution_result, "error_in_exec", None))
        if request.out:
            shell.user_ns[request.out] = recorder.result
        with InterruptGuard():
            display(recorder.result)

    show_as_typed(f"{_MAGICS}.record({line!r}, {text!r})", f"{MAGIC_LINE} {line}")
    original, run_code = shell.showtraceback, shell.run_code
    recorder.__enter__()
    patches.enter_context(_shadowing(shell, "showtraceback", show_traceback))
    if adapt := getattr(recorder, "_adapt", None):
        adapted = lambda code, *rest, **options: run_code(adapt(code, shell.user_ns), *rest, **options)  # noqa: E731
        patches.enter_context(_shadowing(shell, "run_code", adapted))
    shell.events.register("pre_execute", deepen)
    shell.events.register("post_execute", finish)


@contextlib.contextmanager
def _shadowing(shell: Any, name: str, method: Callable[..., Any]) -> Iterator[None]:
    before = vars(shell).get(name)
    setattr(shell, name, method)
    try:
        yield
    finally:
        setattr(shell, name, before) if before else delattr(shell, name)


def awaiting_call(line: str, cell: str | None) -> str:
    return f"(await {_MAGICS}.awaited({line!r}, {cell!r}, locals()))"


def show_as_typed(rewritten: str, typed: str) -> None:
    """Tracebacks read a cell's source from `linecache`, which has it as it was rewritten."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if retype(frame.f_code.co_filename, rewritten, typed):
            return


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
            awaited = awaiting_call(line, cell)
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
