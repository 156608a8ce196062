from typing import TYPE_CHECKING, Annotated

from perflab.commands.shared.defining import command
from perflab.commands.syntax.definition import Option

if TYPE_CHECKING:
    import pandas as pd


@command("%perflab runs", "%perflab runs --kind run --search int8")
def runs(
    *,
    name: Annotated[str | None, Option("only the results with this name", "NAME")] = None,
    kind: Annotated[str | None, Option("only the results of this command", "KIND")] = None,
    search: Annotated[
        str | None, Option("only those with all these words in their name, notes, model, kind or id", "WORDS")
    ] = None,
) -> "pd.DataFrame":
    """List the stored results, oldest first."""
    from perflab.store.entries import Query, entries_frame
    from perflab.store.history import history

    return entries_frame(history.newest(Query(name, kind, str(search or "")))[::-1])
