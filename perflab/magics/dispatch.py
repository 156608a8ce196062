"""Reading a magic's line, and carrying it out."""

import ast
import contextlib
import os
import re
import shlex
import sys
import traceback
from dataclasses import dataclass
from typing import Any

from IPython.display import display

from perflab.commands import find_command
from perflab.commands.shared.defining import calling, showing_partial_results
from perflab.commands.shared.help import by_task, command_help, overview
from perflab.commands.syntax.definition import Call, Command, Option, Variables
from perflab.commands.syntax.parsing import Invocation, parse, split_words
from perflab.commands.syntax.scripts import as_main
from perflab.core.errors import PerflabError
from perflab.core.files import can_be_path
from perflab.core.notebook import name_snippet
from perflab.core.settings import users_settings
from perflab.core.snippet import Snippet, assigned_names, headline

EARLIER_CELL = re.compile(r"cell(?:\s+(\d+))?\s*(?:#.*)?")
_CELL_FOR_A_MODEL = re.compile(r"\s*(\w+)((?:\s+--.*?)?)\s+cell(?:\s+(\d+))?((?:\s+(?:--|#).*)?)\s*")
_RERUNS_A_CELL = re.compile(r"^[^#\n]*(?<!%)%perflab\s.*\scell(\s+\d+)?\s*((#|--).*)?$", re.MULTILINE)
# A blank line, a comment, one of perflab's line magics, what loads perflab, or a variable that is only shown.
_NO_WORK = re.compile(r"\s*(([\w, ]+=\s*)?%(perflab|(re)?load_ext)\b.*|import perflab|\w+;?)?\s*(#.*)?")


async def dispatch(shell: Any, line: str, cell: str | None, local_ns: dict[str, Any] | None) -> Any:
    """A line magic returns what its command returns. A cell magic displays it, and returns nothing."""
    with contextlib.ExitStack() as stack:
        return await _dispatch(shell, line, cell, local_ns, stack)


async def _dispatch(
    shell: Any, line: str, cell: str | None, local_ns: dict[str, Any] | None, stack: contextlib.ExitStack
) -> Any:
    first, *topics = line.partition("#")[0].split() or [""]
    if first in ("", "--help", "-h", "help"):
        if cell is not None:
            raise PerflabError("%%perflab needs a command, as in: %%perflab profile")
        pages = [command_help(find_command(name), in_shell=False, extra=[OUT]) for name in topics]
        return print("\n\n".join(pages) or (overview(in_shell=False) if first else by_task()))
    at_top_level = local_ns is None or local_ns is shell.user_ns
    variables = shell.user_ns if at_top_level else shell.user_ns | local_ns
    line, earlier = _without_earlier_cell(line, variables)
    request = read_request(line, variables, cell is not None or earlier is not None)
    command, values = request.command, request.invocation.values
    if request.invocation.help:
        return print(command_help(command, in_shell=False, extra=[OUT]))
    if command.code and cell is None and (words := _script(request.invocation, variables)):
        values[command.code.name] = stack.enter_context(as_main(words))
    elif command.code:
        code = find_code(shell, request, cell)
        if command.recorder and code.earlier:
            variables = shell.user_ns
        elif command.recorder and not at_top_level:
            _refuse_assignments(command, translate(shell, code.text))
        values[command.code.name] = _snippet(shell, code, variables, whole_cell=bool(cell or code.earlier))
    elif command.cell and (cell is not None or earlier):
        if command.cell.name in values:
            raise PerflabError(
                f"`{command.name}` takes a model or a cell, not both. For a model, write %perflab {line}"
            )
        code = (
            Code("\n" + cell)
            if cell is not None
            else _earlier_cell(shell, int(n) if (n := earlier and earlier[3]) else None)
        )
        values[command.cell.name] = _snippet(shell, code, shell.user_ns, whole_cell=True)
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
            with calling(Call(command, values, cell)):
                outcome = _record(shell, command.recorder(**{"name": headline(cell), **values}), cell)
        else:
            outcome = await command.function(**values)
    if cell is not None:
        return present(outcome)
    bind(outcome)
    return outcome


def _script(invocation: Invocation, variables: Variables) -> list[str] | None:
    """The words, if the code is written as for the program: a script or -m MODULE, and its arguments."""
    try:
        words = [os.path.expanduser(each) for each in shlex.split(invocation.code.rest if invocation.code else "")]
    except ValueError:
        return None
    if words[:1] == ["-m"]:
        return words if re.fullmatch(r"[^\W\d][\w.]*", "".join(words[1:2])) and "m" not in variables else None
    if not words or words[0].isidentifier() or words[0].partition(".")[0] in variables or not can_be_path(words[0]):
        return None
    return words if os.path.isfile(words[0]) or re.fullmatch(r"[\w/.-]+\.py", words[0]) else None


def _without_earlier_cell(line: str, variables: Variables) -> tuple[str, re.Match[str] | None]:
    """For a command whose model may be `cell` or `cell 7`, first or last on the line."""
    found = _CELL_FOR_A_MODEL.fullmatch(line)
    if not found or "cell" in variables or not find_command(found[1]).cell or found[2].rstrip().endswith("--name"):
        return line, None
    return f"{found[1]} {found[2]} {found[4]}", found


def _refuse_assignments(command: Command, source: str) -> None:
    """Python lets no other code set a function's variables, so what the statement assigns would be lost."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    caller = next((each.f_back for each in frames if each.f_code.co_name == "run_line_magic"), None) or sys._getframe()
    code, (bound, assigned) = caller.f_code, assigned_names(source)
    if lost := sorted(assigned | (bound & {*code.co_varnames, *code.co_cellvars, *code.co_freevars, *code.co_names})):
        block = getattr(command.recorder, "__name__", "")
        raise PerflabError(
            f"Inside a function, a magic can't assign to {lost[0]!r}: the value would be lost. "
            f"Put the statement in a block, `with perflab.{block}() as p:`, and read `p.result`."
        )


def _record(shell: Any, recorder: Any, cell: str) -> Any:
    """For a magic that was called by other code, so that its cell was not rewritten."""
    snippet = _snippet(shell, Code("\n" + cell), shell.user_ns, whole_cell=True)
    with users_settings(), recorder:
        exec(snippet.compile(snippet.source), snippet.variables)
    return recorder.result


@dataclass(frozen=True)
class Code:
    """What the user typed, and the number of the cell that it stood in, if that was an earlier one."""

    text: str
    earlier: int | None = None


def _snippet(shell: Any, code: Code, variables: dict[str, Any], whole_cell: bool) -> Snippet:
    source = translate(shell, code.text)
    # IPython's `execution_count` is that of the running cell in some versions, and that of the next in others.
    number = code.earlier or len(shell.history_manager.input_hist_raw) - 1
    filename = name_snippet(shell, source, number, code.text)
    show = display if whole_cell and not re.search(r";\s*(#.*)?\Z", source.rstrip()) else None
    return Snippet(source, filename, variables, headline(code.text), show, shell.compile.flags)


def _variable_name(word: str, variables: Variables) -> str:
    if not word.isidentifier():
        raise ValueError("a variable's name")
    return word


OUT = Option("bind the result to this variable", "VARIABLE", flag="--out", name="out", read=_variable_name)


@dataclass(frozen=True)
class Request:
    command: Command
    invocation: Invocation
    out: str | None


def read_request(line: str, variables: Variables | None, has_cell: bool = False) -> Request:
    """With no `variables`, values stay words: nothing is looked up or evaluated."""
    words = split_words(line)
    first = next(words, None)
    command = find_command(first.text if first else "")
    invocation = parse(command, words, variables, [OUT], has_cell)
    return Request(command, invocation, invocation.values.pop("out", None))


def find_code(shell: Any, request: Request, cell: str | None) -> Code:
    name, invocation = request.command.name, request.invocation
    text = invocation.code.rest.strip() if invocation.code else ""
    earlier = None if invocation.literal else EARLIER_CELL.fullmatch(text)
    if cell is not None:
        if text and not (earlier and earlier[1] is None):
            raise PerflabError(f"With %%perflab {name}, code goes below the first line, not on it: {text}")
        # The blank line stands for the magic's own, so that line numbers are the editor's.
        return Code("\n" + cell)
    if earlier:
        return _earlier_cell(shell, int(earlier[1]) if earlier[1] else None)
    if not text:
        raise PerflabError(f"`{name}` needs code: a statement, `cell` for the previous cell, or %%perflab {name}.")
    flags = {option.flag for option in (*request.command.options, OUT) if option.flag}
    late = [word.text for word in split_words(text) if word.rest.startswith("--")]
    if (flag := next((each for each in late if each.partition("=")[0] in flags), None)) and not _is_python(shell, text):
        raise PerflabError(f"Options come before the code: %perflab {name} {flag} ... CODE")
    return Code(text)


def _is_python(shell: Any, text: str) -> bool:
    try:
        ast.parse(translate(shell, text))
    except (SyntaxError, ValueError):
        return False
    return True


def translate(shell: Any, text: str) -> str:
    """IPython's syntax as plain Python, with the blank lines at the top that IPython would drop."""
    blank = re.match(r"(?:[ \t]*\n)*", text)
    assert blank is not None
    return "\n" * blank[0].count("\n") + str(shell.transform_cell(text[blank.end() :]))


def _earlier_cell(shell: Any, number: int | None) -> Code:
    inputs = shell.history_manager.input_hist_raw
    usable = [index for index, text in enumerate(inputs) if text.strip() and not _RERUNS_A_CELL.search(text)]
    if number is None:
        usable = [index for index in usable if not all(map(_NO_WORK.fullmatch, _body(inputs[index]).splitlines()))]
    if number is None and not usable:
        raise PerflabError("There is no earlier cell to run again.")
    if number is not None and number not in usable:
        exists = 0 < number < len(inputs)
        raise PerflabError(f"In[{number}] only runs another cell again." if exists else f"There is no In[{number}].")
    number = usable[-1] if number is None else number
    return Code(_body(inputs[number]), number)


def _body(cell: str) -> str:
    return re.sub(r"\A(\s*)%%perflab\s.*", r"\1", cell)
