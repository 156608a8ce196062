"""The `perflab` program."""

import io
import os
import shlex
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from perflab.commands import find_command
from perflab.commands.shared.defining import showing_partial_results
from perflab.commands.shared.help import command_help, overview
from perflab.commands.syntax.definition import Command, in_program
from perflab.commands.syntax.parsing import Word, parse
from perflab.commands.syntax.scripts import is_script, program_snippet
from perflab.core.awaiting import drive
from perflab.core.errors import PerflabError, PerflabWarning
from perflab.core.neighbours import libraries
from perflab.core.result import Result
from perflab.core.settings import own_settings
from perflab.core.version import VERSION


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status is 0; 1 for a check that failed; 2 for an error that the user can mend; 130 if interrupted."""
    status, pid = 0, os.getpid()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        with warnings.catch_warnings(action="always", category=PerflabWarning), own_settings():
            words = list(sys.argv[1:] if arguments is None else arguments)
            outcome = _run(words)
            status = int(isinstance(outcome, Result) and words[0] == "check" and not outcome.meta["passed"])
            # A child that the script forked ends with the script.
            if os.getpid() == pid:
                _show(outcome)
        sys.stdout.flush()
    except PerflabError as error:
        print(f"perflab: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return status


def _run(arguments: list[str]) -> object:
    if arguments[:1] in ([], ["--help"], ["-h"], ["help"]):
        topics = [command_help(find_command(name), in_shell=True) for name in arguments[1:]]
        return "\n\n".join(topics) or overview(in_shell=True)
    if arguments == ["--version"]:
        return f"perflab {VERSION}"
    command = find_command(arguments[0])
    # The shell has removed the quotes. Putting them back tells a value with spaces from an option.
    words = iter([Word(text, shlex.quote(text.partition("=")[0])) for text in arguments[1:]])
    invocation = parse(command, words, {})
    if invocation.help:
        return command_help(command, in_shell=True)
    if command.code:
        if invocation.code is None:
            raise PerflabError(f"`{command.name}` needs a script or a statement.")
        code = [invocation.code.text, *(word.text for word in words)]
        if not invocation.literal:
            _check_late_options(command, code)
        invocation.values[command.code.name] = program_snippet(code)
        libraries.disown()
    token = in_program.set(not command.code)
    try:
        with showing_partial_results(_show):
            return drive(command.function(**invocation.values))
    finally:
        in_program.reset(token)


def _check_late_options(command: Command, code: list[str]) -> None:
    """A script may have an option of the same name as one of perflab's, so there it is only pointed out."""
    flags = {option.flag for option in command.options if option.flag}
    flag = next((name for word in code[1:] if (name := word.partition("=")[0]) in flags), None)
    if flag is None:
        return
    advice = f"Options come before the code: perflab {command.name} {flag} ... CODE"
    if code[0] != "-m" and not is_script(code[0]):
        raise PerflabError(advice)
    print(f"perflab: {flag} is passed to the script, and perflab does not use it. {advice}", file=sys.stderr)


def _show(outcome: Any) -> None:
    if hasattr(outcome, "to_string"):
        print(outcome.to_string(index=False) if len(outcome) else "No results.")
    else:
        print("\n".join(outcome) if isinstance(outcome, list) else outcome)
