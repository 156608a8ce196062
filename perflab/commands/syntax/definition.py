"""How a function becomes a command: a decorator, and an `Option` in each parameter's annotation."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Literal, ParamSpec, TypeVar

from perflab.core.awaiting import drive
from perflab.core.files import naming_lost_folder
from perflab.core.interrupts import InterruptGuard
from perflab.core.pandas_options import usual_pandas_options
from perflab.core.settings import own_settings

P = ParamSpec("P")
T = TypeVar("T")
Variables = Mapping[str, Any]


@dataclass(frozen=True)
class Option:
    """How a parameter is written on a command line.

    `form` is one of: `option` (--flag VALUE), `switch` (--flag, which turns a default of True off),
    `word` (by position), `words` (all the remaining ones), `code` (the rest of the line, or the cell).
    `alias` is a second flag for the same thing.
    `read` turns a word into the value, and may look it up among a notebook's variables.
    The values of a repeated option are gathered into a list or a dict, as `gather` says.
    `inner` names the parameters that the option's value holds, written as a command line of their own.
    """

    help: str
    metavar: str = ""
    form: Literal["option", "switch", "word", "words", "code"] = "option"
    flag: str = ""
    alias: str = ""
    read: Callable[[str, Variables], Any] = lambda word, variables: word
    gather: Literal["list", "dict"] | None = None
    choices: Callable[[], Iterable[str]] = tuple
    inner: tuple[str, ...] = ()
    # Filled in from the signature.
    name: str = ""
    default: Any = None
    required: bool = False


@dataclass(frozen=True)
class Command:
    """`function` is a coroutine function where the command runs code that may await.

    `recorder`, where there is one, takes the same options and records while IPython itself runs a cell.
    A command may have one and no `code`: it then takes a cell, but no statement.
    """

    function: Callable[..., Any]
    examples: tuple[str, ...]
    recorder: Callable[..., Any] | None = None
    options: tuple[Option, ...] = field(default=())

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def description(self) -> str:
        return inspect.getdoc(self.function) or ""

    @property
    def code(self) -> Option | None:
        return next((option for option in self.options if option.form == "code"), None)

    async def call(self, values: Mapping[str, Any]) -> Any:
        with calling(Call(self, values)):
            outcome = self.function(**values)
            return await outcome if inspect.iscoroutinefunction(self.function) else outcome

    def bind(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> "Call":
        return Call(self, dict(zip((option.name for option in self.options), arguments, strict=False)) | dict(keywords))


@dataclass(frozen=True)
class Call:
    """A command with its arguments by name. `typed` is the magic, where that has more to say than they do."""

    command: Command
    values: Mapping[str, Any]
    typed: str | None = None


current_call: ContextVar[Call | None] = ContextVar("perflab_call", default=None)
# Whether the command came through the `perflab` program.
in_program: ContextVar[bool] = ContextVar("perflab_program", default=False)


@contextlib.contextmanager
def calling(call: Call) -> Iterator[None]:
    """Every door runs a command in this block. A result that is kept inside it notes how to repeat the call."""
    token = current_call.set(call)
    runs_users_code = call.command.code or call.command.recorder
    try:
        # An error in the user's code stays their own.
        naming = contextlib.nullcontext() if call.command.code else naming_lost_folder(f"`{call.command.name}`")
        pandas = contextlib.nullcontext() if runs_users_code else usual_pandas_options()
        with InterruptGuard(), own_settings(), naming, pandas:
            yield
    finally:
        current_call.reset(token)


def command(*examples: str, recorder: Callable[..., Any] | None = None) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Examples are magics, each with its `%` or `%%`. The first is the one in the list of commands."""

    def define(function: Callable[P, T]) -> Callable[P, T]:
        defined = Command(function, examples, recorder, _options(function))

        @functools.wraps(function)
        def noted(*arguments: P.args, **keywords: P.kwargs) -> T:
            with InterruptGuard(), calling(defined.bind(arguments, keywords)):
                return function(*arguments, **keywords)

        vars(noted)["perflab_command"] = defined
        return noted

    return define


def code_command(
    *examples: str, recorder: Callable[..., Any] | None = None
) -> Callable[[Callable[P, Coroutine[Any, Any, T]]], Callable[P, T]]:
    """As `command`, for a coroutine function. Python callers get a plain function."""

    def define(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
        defined = Command(function, examples, recorder, _options(function))

        @functools.wraps(function)
        def plain(*arguments: P.args, **keywords: P.kwargs) -> T:
            with InterruptGuard(), calling(defined.bind(arguments, keywords)):
                return drive(function(*arguments, **keywords))

        vars(plain)["perflab_command"] = defined
        return plain

    return define


def definition_of(function: Callable[..., Any]) -> Command:
    found: Command = vars(function)["perflab_command"]
    return found


def _options(function: Callable[..., Any]) -> tuple[Option, ...]:
    options = []
    for name, parameter in inspect.signature(function).parameters.items():
        option: Option = parameter.annotation.__metadata__[0]
        flag = option.flag or (f"--{name.replace('_', '-')}" if option.form == "option" else "")
        required = parameter.default is parameter.empty
        default = None if required else parameter.default
        options.append(replace(option, name=name, flag=flag, default=default, required=required))
    return tuple(options)
