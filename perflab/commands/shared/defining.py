"""How a function becomes a command, and how its result is named, noted and stored."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Coroutine, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, ParamSpec, TypeVar, cast

from perflab.commands.syntax.definition import Call, Command, Option, current_call
from perflab.core.awaiting import drive
from perflab.core.errors import PerflabError
from perflab.core.files import naming_lost_folder
from perflab.core.findings import Weight, as_findings
from perflab.core.interrupts import InterruptGuard, defers_interrupts
from perflab.core.kinds import Kind
from perflab.core.pandas_options import usual_pandas_options
from perflab.core.paths import whole_text
from perflab.core.result import Result, carried_by
from perflab.core.settings import own_settings

P = ParamSpec("P")
T = TypeVar("T")


@defers_interrupts
def keep(result: Result, name: str | None) -> Result:
    from perflab.commands.syntax.repeating import repeat
    from perflab.core.environment import describe_machine, describe_versions
    from perflab.core.frames import with_text_columns
    from perflab.store.history import history

    result.tables = {title: with_text_columns(table) for title, table in result.tables.items()}
    result.name = whole_text(name or result.name)
    findings = sorted(as_findings(result.findings), key=lambda finding: finding.weight != Weight.FAULT)
    result.findings, result.meta["findings"] = list(findings), [[each.kind, int(each.weight)] for each in findings]
    result.meta["versions"] = describe_versions() | result.meta.get("versions", {})
    result.meta["machine"] = describe_machine()
    # A command may keep results of other kinds on its way, which its line would not give.
    if (call := current_call.get()) and call.command.name == result.kind:
        # The arguments are the user's objects, and may raise when looked at. That must not cost the result.
        with contextlib.suppress(Exception):
            found = repeat(call.command, call.values, call.typed)
            result.meta["command"] = whole_text(found.cell)
            result.meta["needs"] = {name: whole_text(what) for name, what in found.needs.items()}
    with usual_pandas_options():
        history.add(result)
    return result


def childs_result() -> Result:
    """What a forked child gets if it runs on to the end of its parent's recording. It is not stored."""
    with own_settings():
        import pandas as pd

        finding = "This process was forked during a recording, which belongs to its parent."
        return Result("fork", "nothing recorded", {"empty": pd.DataFrame()}, findings=[finding])


@contextlib.contextmanager
def showing_partial_results(show: Callable[[Result], object]) -> Iterator[None]:
    """If a command keeps a result and then raises, show that result before the exception goes on."""
    began = datetime.now(UTC)
    try:
        yield
    except BaseException:
        from perflab.store.history import history

        if history.latest and history.latest.created >= began:
            show(history.latest)
        raise


@contextlib.contextmanager
def calling(call: Call) -> Iterator[None]:
    """Every door runs a command in this block. A result that is kept inside it notes how to repeat the call.

    What an interrupt or an error carries of the result is kept before it goes on.
    """
    token = current_call.set(call)
    has_code = call.command.code or call.has_code_for_a_model
    runs_users_code = has_code or call.command.recorder
    try:
        # An error in the user's code stays their own.
        naming = contextlib.nullcontext() if has_code else naming_lost_folder(f"`{call.command.name}`")
        pandas = contextlib.nullcontext() if runs_users_code else usual_pandas_options()
        with InterruptGuard(), own_settings(), naming, pandas:
            try:
                yield
            except BaseException as error:
                _kept(call, carried_by(error))
                raise
    finally:
        current_call.reset(token)


def command(
    *examples: str, kind: Kind | None = None, recorder: Callable[..., Any] | None = None
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Examples are magics, each with its `%` or `%%`. The first is the one in the list of commands.

    A command with a `kind` returns a fresh result that has the command's name for its kind, and that is kept.
    """

    def define(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def called(*arguments: P.args, **keywords: P.kwargs) -> T:
            with InterruptGuard(), calling(call := _bound(defined, arguments, keywords)):
                return _kept(call, function(*arguments, **keywords))

        @functools.wraps(function)
        async def awaited(*arguments: P.args, **keywords: P.kwargs) -> T:
            return called(*arguments, **keywords)

        defined = vars(called)["perflab_command"] = _defined(awaited, examples, kind, recorder)
        return called

    return define


def code_command(
    *examples: str, kind: Kind | None = None, recorder: Callable[..., Any] | None = None
) -> Callable[[Callable[P, Coroutine[Any, Any, T]]], Callable[P, T]]:
    """As `command`, for a coroutine function. Python callers get a plain function."""

    def define(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
        @functools.wraps(function)
        async def awaited(*arguments: P.args, **keywords: P.kwargs) -> T:
            with calling(call := _bound(defined, arguments, keywords)):
                return _kept(call, await function(*arguments, **keywords))

        @functools.wraps(function)
        def plain(*arguments: P.args, **keywords: P.kwargs) -> T:
            with InterruptGuard(), own_settings():
                return drive(awaited(*arguments, **keywords))

        defined = vars(plain)["perflab_command"] = _defined(awaited, examples, kind, recorder)
        return plain

    return define


def _defined(
    function: Callable[..., Any], examples: tuple[str, ...], kind: Kind | None, recorder: Callable[..., Any] | None
) -> Command:
    return Command(
        function, examples, recorder, _options(function), kind and replace(kind, package=function.__module__)
    )


def _bound(command: Command, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> Call:
    return Call(
        command, dict(zip((option.name for option in command.options), arguments, strict=False)) | dict(keywords)
    )


def _kept(call: Call, outcome: T) -> T:
    """A recorder has kept its own result. Another command's, met on the way, is not this one's to keep."""
    if call.command.kind and isinstance(outcome, Result) and outcome.kind == call.command.name:
        if os.getpid() != call.pid:
            return cast(T, childs_result())
        from perflab.store.history import history

        if not history.is_from_here(outcome.id):
            from perflab.commands.shared.explaining import explanations
            from perflab.models.recorded import RecordedModel

            values = call.values
            if isinstance(model := values.get("model"), RecordedModel):
                is_own = values.get("inputs") is None and values.get("samples") is None and not values.get("shapes")
                outcome.findings += model.findings(is_own, outcome.meta.get("options", {}).get("samples", 0))
            outcome.findings += explanations(outcome, values)
            keep(outcome, values.get("name"))
    return outcome


def _options(function: Callable[..., Any]) -> tuple[Option, ...]:
    options = []
    for name, parameter in inspect.signature(function).parameters.items():
        option: Option = parameter.annotation.__metadata__[0]
        flag = option.flag or (f"--{name.replace('_', '-')}" if option.form == "option" else "")
        required = parameter.default is parameter.empty
        default = None if required else parameter.default
        options.append(replace(option, name=name, flag=flag, default=default, required=required))
    return tuple(options)


def mark_ending(result: Result, error: object) -> Result:
    """For code that `error` cut short, if it did. Only the type is kept, since a message may hold the user's data."""
    if isinstance(error, BaseException) and not (isinstance(error, SystemExit) and not error.code):
        name = type(error).__name__
        result.meta["raised"] = "KeyboardInterrupt" if name == "CancelledError" else name
    return result


class Recording:
    """A `with` block whose `result` is there once it has ended, even after an exception."""

    _noun: str
    _result: Result | None = None
    _forked = False

    @property
    def result(self) -> Result:
        if self._forked:
            return childs_result()
        if self._result is None:
            raise PerflabError(f"The {self._noun} is ready once its `with` block has ended.")
        return self._result
