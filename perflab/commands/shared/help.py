"""Help texts, written from the commands' definitions."""

import textwrap
from collections.abc import Iterable

from perflab.commands import NAMES, find_command
from perflab.commands.syntax.definition import Command, Option

_WIDTH = 100
_TITLE = "perflab: profile code, race models, keep the evidence."
_ACROSS = 3
# A command that is not here is listed last, with its own sentence.
_TASKS = {
    "find the slow part": "profile trace ops",
    "look closer": "view callers callees summary",
    "time Python code": "time compare",
    "race models": "run generate sweep",
    "make one faster": "tune quantize optimize",
    "study its passes": "passes ablate",
    "find a wrong output": "layers bisect",
    "convert, or shrink": "convert size",
    "catch a regression": "diff check",
    "keep results": "runs load last annotate delete",
    "click, or report": "dashboard export",
    "set up": "example doctor cache",
}


def by_task() -> str:
    """Short and narrow enough for a notebook on a laptop."""
    tasks = {task: names.split() for task, names in _TASKS.items()}
    others = [name for name in NAMES if not any(name in names for names in tasks.values())]
    lines, indent, width = [_TITLE, ""], max(map(len, tasks)) + 2, max(map(len, NAMES)) + 2
    for task, names in tasks.items():
        for at in range(0, len(names), _ACROSS):
            commands = "".join(f"%perflab {name:{width}}" for name in names[at : at + _ACROSS])
            lines.append(f"{task * (not at):{indent}}{commands}".rstrip())
    lines += [f"%perflab {name}: {find_command(name).description.splitlines()[0]}" for name in others]
    more = [
        "%perflab help          says what each command does.",
        "%perflab help COMMAND  gives its options, with examples.",
    ]
    return "\n".join([*lines, "", *more])


def overview(in_shell: bool) -> str:
    lines = [_TITLE, ""]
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
