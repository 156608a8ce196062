import dataclasses
from typing import TYPE_CHECKING, Annotated

from perflab.commands.definition import Option, command

if TYPE_CHECKING:
    import pandas as pd


@command("%perflab runs")
def runs(*, name: Annotated[str | None, Option("only the results with this name", "NAME")] = None) -> "pd.DataFrame":
    """List the stored results, oldest first."""
    import pandas as pd

    from perflab.store.history import history

    kinds = {"id": "str", "name": "str", "kind": "str", "created": "datetime64[us, UTC]"}
    rows = [dataclasses.astuple(entry) for entry in history.entries(name)]
    return pd.DataFrame(rows, columns=list(kinds)).astype(kinds)
