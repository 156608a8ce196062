"""Carrying out a magic."""

import re
from typing import Any

from IPython.display import display

from perflab.commands.shared.defining import calling, showing_partial_results
from perflab.commands.shared.help import command_help, overview
from perflab.commands.syntax.definition import Call
from perflab.core.errors import PerflabError
from perflab.core.settings import users_settings
from perflab.core.snippet import Snippet, headline, name_snippet
from perflab.magics.request import OUT, Code, find_code, read_request, translate


async def dispatch(shell: Any, line: str, cell: str | None, local_ns: dict[str, Any] | None) -> Any:
    """A line magic returns what its command returns. A cell magic displays it, and returns nothing."""
    if line.partition("#")[0].strip() in ("", "--help", "-h", "help"):
        if cell is not None:
            raise PerflabError("%%perflab needs a command, as in: %%perflab profile")
        return print(overview(in_shell=False))
    at_top_level = local_ns is None or local_ns is shell.user_ns
    variables = shell.user_ns if at_top_level else shell.user_ns | local_ns
    request = read_request(line, variables)
    command, values = request.command, request.invocation.values
    if request.invocation.help:
        return print(command_help(command, in_shell=False, extra=[OUT]))
    if command.code:
        code = find_code(shell, request, cell)
        values[command.code.name] = _snippet(shell, code, variables, whole_cell=bool(cell or code.earlier))
    elif cell is not None and not command.recorder:
        raise PerflabError(f"`{command.name}` takes no cell. Write it with one percent sign: %perflab {line}")

    def bind(result: object) -> None:
        if request.out:
            shell.user_ns[request.out] = result

    def present(result: object) -> None:
        bind(result)
        display(result)

    with showing_partial_results(present):
        if cell is not None and command.recorder and not command.code:
            with calling(Call(command, values, f"%%perflab {line}\n{cell}".rstrip())):
                outcome = _record(shell, command.recorder(**{"name": headline(cell), **values}), cell)
        else:
            outcome = await command.call(values)
    if cell is not None:
        return present(outcome)
    bind(outcome)
    return outcome


def _record(shell: Any, recorder: Any, cell: str) -> Any:
    """For a magic that was called by other code, so that its cell was not rewritten."""
    snippet = _snippet(shell, Code("\n" + cell), shell.user_ns, whole_cell=True)
    with users_settings(), recorder:
        exec(snippet.compile(snippet.source), snippet.variables)
    return recorder.result


def _snippet(shell: Any, code: Code, variables: dict[str, Any], whole_cell: bool) -> Snippet:
    source = translate(shell, code.text)
    # IPython's `execution_count` is that of the running cell in some versions, and that of the next in others.
    number = code.earlier or len(shell.history_manager.input_hist_raw) - 1
    filename = name_snippet(shell, source, number, code.text)
    show = display if whole_cell and not re.search(r";\s*(#.*)?\Z", source.rstrip()) else None
    return Snippet(source, filename, variables, headline(code.text), show, shell.compile.flags)
