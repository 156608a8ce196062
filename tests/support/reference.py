"""The command reference, from the commands' definitions. As a program (`make reference`), it writes the page."""

from pathlib import Path

from perflab.commands import NAMES, find_command
from perflab.commands.shared.help import explanation, spelling
from perflab.magics.dispatch import OUT

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
_HEAD = f"""# Command reference

`make reference` writes this page from the commands' definitions. [Commands](commands.md) has their syntax.
Each magic also takes `{spelling(OUT)}`, to {OUT.help}.
"""


def reference():
    return "\n".join([_HEAD, " · ".join(f"[{name}](#{name})" for name in NAMES), *map(_section, NAMES)])


def _section(name):
    command = find_command(name)
    rows = [f"| `{spelling(each)}` | `{_parameter(each)}` | {_text(each)} |" for each in command.options]
    table = "\n".join(["| in a magic or a shell | in Python | meaning |", "| --- | --- | --- |", *rows])
    examples = "\n\n".join(command.examples)
    return f"\n## {name}\n\n{command.description}\n\n{table}\n\n```text\n{examples}\n```"


def _parameter(option):
    return option.name if option.required else f"{option.name}={option.default!r}"


def _text(option):
    return explanation(option).replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(reference() + "\n", "utf-8")
