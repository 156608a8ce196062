"""The last step of every measuring command: name the result, note where and how it was made, and store it."""

import contextlib
import os
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from perflab.commands.syntax.definition import current_call
from perflab.core.interrupts import defers_interrupts
from perflab.core.pandas_options import usual_pandas_options
from perflab.core.paths import without_home
from perflab.core.result import Result
from perflab.core.settings import own_settings
from perflab.core.text import whole_text


@defers_interrupts
def keep(result: Result, name: str | None) -> Result:
    from perflab.commands.syntax.spelling import spell
    from perflab.core.environment import describe_machine, describe_versions
    from perflab.core.frames import with_text_columns
    from perflab.store.history import history

    result.tables = {title: with_text_columns(table) for title, table in result.tables.items()}
    result.name = whole_text(name or result.name)
    result.meta["versions"] = describe_versions() | result.meta.get("versions", {})
    result.meta["machine"] = describe_machine()
    # A command may keep results of other kinds on its way, which its line would not give.
    if (call := current_call.get()) and call.command.name == result.kind:
        # The arguments are the user's objects, and may raise when looked at. That must not cost the result.
        with contextlib.suppress(Exception):
            line = without_home(call.typed) if call.typed else spell(call.command.name, call.values)
            result.meta["command"] = whole_text(line)
    with usual_pandas_options():
        history.add(result)
    return result


def childs_result() -> Result:
    """What a forked child gets if it runs on to the end of its parent's recording. It is not stored."""
    with own_settings():
        import pandas as pd

        finding = "This process was forked during a recording, which belongs to its parent."
        return Result("fork", "nothing recorded", {"empty": pd.DataFrame()}, findings=[finding])


class Keeper:
    """Given to a race, which calls it with the result, even when an interrupt stops it from returning one."""

    result: Result

    def __init__(self, name: str | None) -> None:
        self._name, self._pid = name, os.getpid()

    def __call__(self, result: Result) -> None:
        self.result = keep(result, self._name) if os.getpid() == self._pid else childs_result()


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
