"""A command as the three doors see it: a function, with an `Option` in the annotation of each parameter."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from perflab.core.errors import PerflabError
from perflab.core.kinds import Kind
from perflab.core.snippet import Snippet

Variables = Mapping[str, Any]


@dataclass(frozen=True)
class Option:
    """How a parameter is written on a command line.

    `form` is one of: `option` (--flag VALUE), `switch` (--flag, which turns a default of True off),
    `word` (by position), `words` (all the remaining ones), `code` (the rest of the line, or the cell).
    `alias` is a second flag for the same thing.
    `read` turns a word into the value, and may look it up among a notebook's variables.
    `write` turns a value that is no text or number back into its word, or gives None.
    The values of a repeated option are gathered into a list or a dict, as `gather` says.
    `inner` names the parameters that the option's value holds, written as a command line of their own.
    A `word` that `takes_cell` may be code instead: a cell, or a function that takes no arguments.
    """

    help: str
    metavar: str = ""
    form: Literal["option", "switch", "word", "words", "code"] = "option"
    flag: str = ""
    alias: str = ""
    read: Callable[[str, Variables], Any] = lambda word, variables: word
    write: Callable[[Any], str | None] | None = None
    gather: Literal["list", "dict"] | None = None
    choices: Callable[[], Iterable[str]] = tuple
    inner: tuple[str, ...] = ()
    takes_cell: bool = False
    # Filled in from the signature.
    name: str = ""
    default: Any = None
    required: bool = False


@dataclass(frozen=True)
class Command:
    """`function` is a coroutine function, since some commands run code that awaits.

    `recorder`, where there is one, takes the same options and records while IPython itself runs a cell.
    A command may have one and no `code`: it then takes a cell, but no statement.
    """

    function: Callable[..., Any]
    examples: tuple[str, ...]
    recorder: Callable[..., Any] | None = None
    options: tuple[Option, ...] = ()
    kind: Kind | None = None

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def description(self) -> str:
        return inspect.getdoc(self.function) or ""

    @property
    def code(self) -> Option | None:
        return next((option for option in self.options if option.form == "code"), None)

    @property
    def cell(self) -> Option | None:
        return next((option for option in self.options if option.takes_cell), None)


@dataclass(frozen=True)
class Call:
    """A command with its arguments by name. `typed` is the cell, where IPython itself runs that."""

    command: Command
    values: dict[str, Any]
    typed: str | None = None
    pid: int = field(default_factory=os.getpid)

    @property
    def has_code_for_a_model(self) -> bool:
        """A function is a model if it is given inputs, or needs any."""
        if (option := self.command.cell) is None:
            return False
        if isinstance(value := self.values.get(option.name), Snippet):
            return True
        if not callable(value) or hasattr(value, "forward") or hasattr(value, "create_infer_request"):
            return False
        try:
            inspect.signature(value).bind()
        except (TypeError, ValueError):
            return False
        return all(is_unset(self.values.get(name)) for name in ("inputs", "shapes", "samples"))


current_call: ContextVar[Call | None] = ContextVar("perflab_call", default=None)
# Whether the command came through the `perflab` program.
in_program: ContextVar[bool] = ContextVar("perflab_program", default=False)


def definition_of(function: Callable[..., Any]) -> Command:
    found: Command = vars(function)["perflab_command"]
    return found


def is_default(option: Option, value: Any) -> bool:
    if option.form == "switch":
        return bool(value) == bool(option.default)
    if isinstance(value, list | tuple) and option.gather == "list":
        return not value and option.default is not None
    return is_unset(value) or (isinstance(value, str | int | float) and value == option.default)


def is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, Mapping) and not value)


def refuse_unused(when: str, *names: str) -> None:
    """Raise if the running command was given any of these parameters. `when` is the likes of "with --no-check".

    A value that equals the default counts as not given, so that a caller may pass its own defaults on.
    """
    call = current_call.get()
    assert call is not None
    options = {option.name: option for option in call.command.options}
    for option in (options[name] for name in names):
        if option.name in call.values and not is_default(option, call.values[option.name]):
            raise PerflabError(f"{option.flag or option.metavar} has no effect {when}. Leave it out.")


def given_values() -> Mapping[str, Any]:
    """The arguments that the running command was given."""
    return call.values if (call := current_call.get()) else {}


def record_as(**values: Any) -> None:
    """Say what the running command's arguments came to, where a fresh kernel would take them for something else."""
    if call := current_call.get():
        call.values.update(values)
