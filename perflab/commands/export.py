import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from perflab.commands import readers
from perflab.commands.choosing import each_choice
from perflab.commands.definition import Option, command
from perflab.core.result import Result


@command("%perflab export report.html", "%perflab export table.csv baseline")
def export(
    path: Annotated[str | os.PathLike[str], Option("the file to write, such as report.html", "FILE", "word")],
    results: Annotated[
        Result | str | Iterable[Result | str] | None,
        Option("results, names or ids", "RESULT ...", "words", read=readers.result_or_name, gather="list"),
    ] = None,
    *,
    name: Annotated[str | None, Option("the report's title", "NAME")] = None,
) -> Path:
    """Write results to a file, and give its path.

    With no results named, it takes all that this kernel has made; if that is none, as in a shell,
    the latest stored one. A format that holds one result takes the latest of its kind.
    """
    from perflab.reports.export import export as write
    from perflab.store.history import history

    if results is None:
        return write(path, history.made_here() or [history.last()], name, named=False)
    chosen = [
        each if isinstance(each, Result) else history.load(history.find(each).id) for each in each_choice(results)
    ]
    return write(path, chosen, name)
