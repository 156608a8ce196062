"""The cell that repeats a call in a fresh kernel, and the live objects that it can't do without."""

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from perflab.commands.syntax.carrying import Setup, described
from perflab.commands.syntax.definition import Command, Variables
from perflab.commands.syntax.spelling import Spelt, spelt
from perflab.commands.syntax.statements import parsed
from perflab.core.paths import without_home
from perflab.core.repeats import listed
from perflab.core.result import Result
from perflab.core.snippet import assigned_names, headline
from perflab.models.recorded import RecordedModel, live_profile
from perflab.store.history import history
from perflab.timing.benchmarks import split_blocks

_A_STRING = re.compile(r"""(?<![\w"'])[rRfF]{0,2}(["'])(?:(?!\1).)*\1""")


@dataclass(frozen=True)
class Repeat:
    """`needs` says what each name stands for that must be defined before the `cell` can run."""

    cell: str
    needs: dict[str, str]


def repeat(
    command: Command, arguments: Mapping[str, Any], typed: str | None = None, variables: Variables | None = None
) -> Repeat:
    """Imports, the user's short functions and generated data go above the magic. Other data is only named.

    `typed` is the cell that was recorded, for a call that has no code among its arguments.
    """
    line = spelt(command, arguments, variables, typed, afresh=True)
    setup, names, needs = Setup(f"{line.head}\n{line.code}"), line.names, dict[str, str]()
    # What the code has assigned is no longer what it started from.
    assigned = assigned_names(line.python)[0] if command.recorder or command.cell else set()
    for name, value in names.used.items():
        if isinstance(value, Result | RecordedModel):
            lack = _result(name, value, setup, name in line.profiles, needs)
        elif name in assigned and not (callable(value) or isinstance(value, type(sys))):
            lack = described(value)
        else:
            lack = setup.carry(name, value, name in names.settings)
        needs |= {name: lack} if lack else {}
    statements = list(setup.statements)
    code, above = _away_from_home(line.code), [_away_from_home(each) for each in statements]
    if (code, above) != (line.code, statements):
        above.insert(0, "import os")
    if without_home(rest := "\n".join([code, *above])) != rest:
        needs["~"] = "the path of your home folder"
    if line.head.startswith("perflab."):
        above.insert(0, "import perflab")
    imports = [each for each in above if re.match(r"(import|from) |sys\.path\.", each)]
    above = list(dict.fromkeys([*imports, *above]))
    return Repeat(without_home(_cell(command, line, code, above)), needs)


def offer(command: Command, arguments: Mapping[str, Any]) -> str:
    """The end of a sentence that offers a line. It has no room for a set-up, so it says what the line needs."""
    line = spelt(command, arguments, afresh=True)
    needs = {name: described(value) for name, value in line.names.used.items()}
    text = f"import perflab; {line.head}" if line.head.startswith("perflab.") else line.head
    return without_home(f", with your {listed(needs)}: `{text}`" if needs else f": `{text}`")


def _cell(command: Command, line: Spelt, code: str, above: list[str]) -> str:
    """Nothing may stand above a cell magic."""
    if not line.is_cell:
        return "\n".join([*above, f"{line.head} {code}".rstrip()])
    if not above:
        return f"%{line.head}\n{code}"
    if command.code and not command.recorder and not line.options_use_names:
        marker = "" if split_blocks(line.python)[1][0].name else f"# --- {headline(code)}\n"
        return "\n".join([f"%{line.head}", "# --- setup", *above, marker + code])
    return "\n".join([*above, _as_call(line.head, code)])


def _as_call(head: str, code: str) -> str:
    quotes = next((each for each in ('"""', "'''") if each not in code), None)
    text = f"{'r' * (chr(92) in code)}{quotes}\n{code}\n{quotes}" if quotes else repr(code)
    return f'get_ipython().run_cell_magic("perflab", {head.partition(" ")[2]!r}, {text})'


def _result(
    name: str, value: Result | RecordedModel, setup: Setup, for_its_models: bool, needs: dict[str, str]
) -> str | None:
    """A stored result is loaded. The inputs of a profile's models are not stored, so the profile is made again.

    What that takes is added to the `needs`.
    """
    if isinstance(value, RecordedModel):
        return f"the model {value.name} of a profile, with its inputs"
    if not for_its_models and not live_profile(value.id):
        if not history.entries(value.name):
            return f"the {value.kind} result {value.id}"
        setup.statements.append(f"{name} = %perflab load {value.id}")
        return None
    cell = value.meta.get("command", "")
    if value.kind != "profile" or "needs" not in value.meta or cell.startswith("perflab "):
        return f"the {value.kind} {value.id} with the inputs of its models: run its code again"
    if cell.startswith("%%"):
        head, _, code = cell.partition("\n")
        cell = _as_call(head, code)
    needs |= value.meta["needs"]
    setup.statements += [f"{cell}\n{name} = %perflab last"]
    return None


def _away_from_home(code: str) -> str:
    """A path in the home folder is written with ~, which Python does not expand by itself."""

    def expanded(found: re.Match[str]) -> str:
        text = without_home(found[0])
        is_whole = text != found[0] and re.match(r"""\w*["']~""", text) and text.count("~") == 1
        return f"os.path.expanduser({text})" if is_whole else found[0]

    if os.path.expanduser("~") == "~" or without_home(code) == code:
        return code
    changed = _A_STRING.sub(expanded, code)
    return changed if parsed(changed).body else code
