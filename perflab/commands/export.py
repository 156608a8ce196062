import glob
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from perflab.commands.shared.choosing import each_choice, open_results
from perflab.commands.shared.defining import command
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option, in_program
from perflab.core.errors import PerflabError
from perflab.core.files import as_path, can_be_path
from perflab.core.notebook import current_shell
from perflab.core.overwriting import allow_writing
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
    texts: Annotated[
        bool, Option("keep a language model's prompts and texts in", form="switch", flag="--texts")
    ] = False,
    name: Annotated[str | None, Option("another way to give the title", "NAME")] = None,
) -> Path:
    """Write results to a file, and give its path.

    With no results named, it takes all that this kernel has made; in a shell, the latest stored one.
    A format that holds one result takes the latest of its kind.
    """
    from perflab.reports.export import announce, holds_text
    from perflab.reports.export import export as write
    from perflab.store.history import history

    if title is not None and name is not None:
        raise PerflabError("--name is another way to give the title. Give it or --title, not both.")
    title = name if title is None else title
    if (title or notes) and not holds_text(path):
        raise PerflabError(f"A file like {os.fspath(path)!r} has no place for a title or notes. Leave them out.")
    tell = _tell_the_shell if in_program.get() else announce
    if results is None:
        return write(path, history.made_here() or [_latest_stored(path)], title, notes, False, tell, texts)
    listed = results if isinstance(results, list | tuple) else [results]
    words = [os.fspath(each) if isinstance(each, os.PathLike) else each for each in listed]
    found = [(each, _found(each)) for each in each_choice(words)]
    # An export can be written again whole. Another program's file can't.
    foreign = [each for each, own in found if isinstance(each, str) and "files" in own[0].meta and can_be_path(each)]
    read = {Path(file): "the file that was read" for each in foreign for file in glob.glob(os.path.expanduser(each))}
    allow_writing([target := as_path(path, "file to write")], [target], read)
    return write(path, [result for _, own in found for result in own], title, notes, True, tell, texts)


def _latest_stored(path: str | os.PathLike[str]) -> Result:
    """In a shell each command is a process. After a kernel's restart, the latest may be any notebook's."""
    from perflab.reports.export import kind_held
    from perflab.store.history import history

    if not in_program.get() and (current_shell() or as_path(path, "file to write").exists()):
        raise PerflabError(
            f"This {'kernel' if current_shell() else 'process'} has made no result yet, so nothing was written. "
            "Run the commands again, or name stored results, as in: export FILE NAME NAME. `runs` lists them."
        )
    return history.last_of(kind) if (kind := kind_held(path)) else history.last()


def _tell_the_shell(path: Path, results: list[Result]) -> None:
    """The standard output is for the path alone."""
    from perflab.reports.export import what_was_written

    print(what_was_written(path, results)[0], file=sys.stderr)


def _found(choice: Result | str) -> list[Result]:
    """A result is often named after its model's file, so here the name wins."""
    from perflab.store.history import history

    if isinstance(choice, str) and history.entries(choice):
        return [history.load(history.find(choice).id)]
    return open_results(choice)
