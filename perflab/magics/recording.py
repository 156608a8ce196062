"""Recording a cell while IPython runs it, so that it behaves exactly as it would with no magic."""

import sys
import traceback
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

from IPython.display import display

from perflab.commands.shared.defining import calling
from perflab.commands.syntax.definition import Call
from perflab.core.interrupts import InterruptGuard
from perflab.core.snippet import headline
from perflab.magics.request import read_request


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
