import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from perflab.commands.shared.choosing import each_choice, open_results
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option, command
from perflab.core.errors import PerflabError
from perflab.core.result import Result


@command(
    "%perflab export report.html",
    '%perflab export report.pdf before after --title "Fused attention" --notes "Measured on the build server."',
    "%perflab export baseline.json baseline",
)
def export(
    path: Annotated[
        str | os.PathLike[str],
        Option("the file to write: .html, .md, .pdf, .tex, .xlsx, .csv, .parquet or .json", "FILE", "word"),
    ],
    results: Annotated[
        Result | str | Iterable[Result | str] | None,
        Option("results, names, ids or files", "RESULT ...", "words", read=readers.result_or_name, gather="list"),
    ] = None,
    *,
    title: Annotated[str | None, Option("the report's title", "TEXT")] = None,
    notes: Annotated[str | None, Option("plain text to stand under the conclusion", "TEXT")] = None,
    name: Annotated[str | None, Option("another way to give the title", "NAME")] = None,
) -> Path:
    """Write results to a file, and give its path.

    With no results named, it takes all that this kernel has made; if that is none, as in a shell,
    the latest stored one. A format that holds one result takes the latest of its kind.
    """
    from perflab.reports.export import export as write
    from perflab.reports.export import holds_text, kinds_held
    from perflab.store.history import history

    if title is not None and name is not None:
        raise PerflabError("--name is another way to give the title. Give it or --title, not both.")
    title = name if title is None else title
    if (title or notes) and not holds_text(path):
        raise PerflabError(f"A file like {os.fspath(path)!r} has no place for a title or notes. Leave them out.")
    if results is None:
        kinds = kinds_held(path)
        latest = history.made_here() or [history.last_of(kinds[0]) if len(kinds) == 1 else history.last()]
        return write(path, latest, title, notes, named=False)
    listed = results if isinstance(results, list | tuple) else [results]
    words = [os.fspath(each) if isinstance(each, os.PathLike) else each for each in listed]
    chosen = [result for each in each_choice(words) for result in _found(each)]
    return write(path, chosen, title, notes)


def _found(choice: Result | str) -> list[Result]:
    """A result is often named after its model's file, so here the name wins."""
    from perflab.store.history import history

    if isinstance(choice, str) and history.entries(choice):
        return [history.load(history.find(choice).id)]
    return open_results(choice)
