"""Help texts, written from the commands' definitions."""

import textwrap
from collections.abc import Iterable

from perflab.commands import NAMES, find_command
from perflab.commands.syntax.definition import Command, Option

_WIDTH = 100


def overview(in_shell: bool) -> str:
    lines = ["perflab: profile code, race models, keep the evidence.", ""]
    width = max(map(len, NAMES)) + len(_door(in_shell)) + 3
    for command in map(find_command, NAMES):
        summary = textwrap.shorten(command.description.splitlines()[0], _WIDTH + 10 - width, placeholder=" …")
        lines.append(f"{_door(in_shell)} {command.name}".ljust(width) + summary)
    return "\n".join([*lines, "", f"{_door(in_shell)} help COMMAND gives a command's options, with examples."])


def command_help(command: Command, in_shell: bool, extra: Iterable[Option] = ()) -> str:
    options = [*command.options, *extra]
    placed = [option for option in options if option.form in ("word", "words", "code")]
    usage = [option.metavar if option.required else f"[{option.metavar}]" for option in placed]
    usage.insert(0 if command.code else len(usage), "[OPTIONS]")
    rows = [(spelling(option), explanation(option)) for option in sorted(options, key=lambda o: o not in placed)]
    indent = max(len(written) for written, _ in rows) + 4
    table = [
        textwrap.fill(text, _WIDTH, initial_indent=f"  {written}".ljust(indent), subsequent_indent=" " * indent)
        for written, text in rows
    ]
    examples = textwrap.indent("\n".join(_examples(command, in_shell)), "  ")
    head = f"{_door(in_shell)} {command.name} {' '.join(usage)}"
    return "\n\n".join([head, command.description, "\n".join(table), f"Examples:\n{examples}"])


def _door(in_shell: bool) -> str:
    return "perflab" if in_shell else "%perflab"


def _examples(command: Command, in_shell: bool) -> list[str]:
    """An example with no % is for the shell alone. A line magic suits the shell too, unless it takes code."""
    magics = [example for example in command.examples if example.startswith("%")]
    own = [example for example in command.examples if example not in magics]
    return (own or [example.removeprefix("%") for example in magics]) if in_shell else magics


def spelling(option: Option) -> str:
    flags = ", ".join(filter(None, (option.flag, option.alias)))
    return f"{flags} {option.metavar}".strip() if option.form in ("option", "switch") else option.metavar


def explanation(option: Option) -> str:
    notes = ["may be repeated"] if option.form == "option" and (option.gather or option.inner) else []
    if option.form == "option" and option.default:
        notes.append(
            f"default {option.default:g}" if isinstance(option.default, float) else f"default {option.default}"
        )
    return option.help + (f" ({'; '.join(notes)})" if notes else "")
