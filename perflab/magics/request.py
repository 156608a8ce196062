"""Reading a magic's line: which command, with which options, on which code."""

import ast
import re
from dataclasses import dataclass
from typing import Any

from perflab.commands import find_command
from perflab.commands.syntax.definition import Command, Option, Variables
from perflab.commands.syntax.parsing import Invocation, parse, split_words
from perflab.core.errors import PerflabError

EARLIER_CELL = re.compile(r"cell(?:\s+(\d+))?\s*(?:#.*)?")
_RERUNS_A_CELL = re.compile(r"^[^#\n]*(?<!%)%perflab\s.*\scell(\s+\d+)?\s*((#|--).*)?$", re.MULTILINE)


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


@dataclass(frozen=True)
class Code:
    """What the user typed, and the number of the cell that it stood in, if that was an earlier one."""

    text: str
    earlier: int | None = None


def read_request(line: str, variables: Variables | None) -> Request:
    """With no `variables`, values stay words: nothing is looked up or evaluated."""
    words = split_words(line)
    first = next(words, None)
    command = find_command(first.text if first else "")
    invocation = parse(command, words, variables, [OUT])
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
    if number is None and not usable:
        raise PerflabError("There is no earlier cell to run again.")
    if number is not None and number not in usable:
        exists = 0 < number < len(inputs)
        raise PerflabError(f"In[{number}] only runs another cell again." if exists else f"There is no In[{number}].")
    number = usable[-1] if number is None else number
    return Code(re.sub(r"\A(\s*)%%perflab\s.*", r"\1", inputs[number]), number)
