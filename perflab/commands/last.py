from typing import Annotated

from perflab.commands.shared.defining import command
from perflab.commands.syntax.definition import Option
from perflab.core.result import Result


@command("%perflab last")
def last(*, name: Annotated[str | None, Option("the latest result with this name", "NAME")] = None) -> Result:
    """Give the latest result: this process's or, if it has made none, the store's."""
    from perflab.store.history import history

    return history.last() if name is None else history.load(history.find(name).id)
