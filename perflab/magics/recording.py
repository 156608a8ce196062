"""Recording a cell while IPython runs it, so that it behaves exactly as it would with no magic."""

from typing import Any

from IPython.display import display

from perflab.magics.request import read_request


def record_this_cell(shell: Any, line: str, title: str) -> None:
    """Start the command's recorder now, and stop it when the running cell ends, however it ends."""
    request = read_request(line, shell.user_ns)
    assert request.command.recorder is not None
    recorder = request.command.recorder(**{"name": title, **request.invocation.values})
    depth = 0

    def deepen() -> None:
        # Magics such as %%capture run a cell inside the cell, and its end is not ours.
        nonlocal depth
        depth += 1

    def finish() -> None:
        nonlocal depth
        depth -= 1
        if depth >= 0:
            return
        shell.events.unregister("pre_execute", deepen)
        shell.events.unregister("post_execute", finish)
        recorder.__exit__(None, None, None)
        if request.out:
            shell.user_ns[request.out] = recorder.result
        display(recorder.result)

    recorder.__enter__()
    shell.events.register("pre_execute", deepen)
    shell.events.register("post_execute", finish)
