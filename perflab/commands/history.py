"""The commands that work on the stored results."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

from perflab.commands.shared.choosing import each_choice, only_one, open_results
from perflab.commands.shared.defining import command
from perflab.commands.shared.options import a_result
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option
from perflab.core.errors import PerflabError
from perflab.core.result import Result

if TYPE_CHECKING:
    import pandas as pd


@command("%perflab runs", "%perflab runs --kind run --search int8")
def runs(
    *,
    name: Annotated[str | None, Option("only the results with this name", "NAME")] = None,
    kind: Annotated[str | None, Option("only the results of this command", "KIND")] = None,
    search: Annotated[
        str | None,
        Option("only those with all these words in their name, notes, model, shapes, variants or passes", "WORDS"),
    ] = None,
) -> "pd.DataFrame":
    """List the stored results, oldest first."""
    from perflab.store.entries import Query
    from perflab.store.facts import listed_frame, matching
    from perflab.store.history import history

    return listed_frame(matching(history.listed(history.newest(Query(name, kind))[::-1]), str(search or "")))


@command("%perflab load baseline", "%perflab load run.prof", "%perflab load worker-*.prof --name workers")
def load(
    name_or_id_or_file: Annotated[
        str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None,
        Option(
            "a name, an id, or the first four or more characters of an id; or a file, or several to merge",
            "RESULT_OR_FILE ...",
            "words",
            gather="list",
        ),
    ] = None,
    *,
    name: Annotated[str | None, Option("the stored result's name; with a file, a name to give it", "NAME")] = None,
) -> Result | tuple[Result, ...]:
    """Bring back a stored result, or open an exported .json or a profiler's file.

    Of several results with one name, it is the latest. A file is known by its content, and its results are stored.
    A .json that holds several gives a tuple of them, unless --name picks one.
    """
    from perflab.render.showing import Several
    from perflab.store.history import history

    if name_or_id_or_file is not None:
        found = open_results(name_or_id_or_file, name)
        return found[0] if len(found) == 1 else Several(found)
    if name is None:
        raise PerflabError("`load` needs one name or id, or a file. `runs` lists the stored results.")
    return history.load(history.find(str(name)).id)


@command("%perflab last")
def last(*, name: Annotated[str | None, Option("the latest result with this name", "NAME")] = None) -> Result:
    """Give the latest result: this process's or, if it has made none, the store's."""
    from perflab.store.history import history

    return history.last() if name is None else history.load(history.find(name).id)


@command('%perflab annotate 3f2a9c "on the build server"', "%perflab annotate 3f2a9c --name baseline")
def annotate(
    result: Annotated[Result | str, a_result("a result, an id, or a name that one result has")],
    notes: Annotated[str | None, Option('its notes, in place of any that it has; "" for none', "NOTES", "word")] = None,
    *,
    name: Annotated[str | None, Option("its new name", "NAME")] = None,
) -> Result:
    """Give a stored result notes, a new name, or both."""
    from perflab.store.history import history
    from perflab.store.packing import relabel

    if not isinstance(result, Result | str):
        raise PerflabError(f"`annotate` takes one Result, name or id, not {type(result).__name__}.")
    if notes is None and name is None:
        raise PerflabError('`annotate` needs notes or a new name, as in: annotate 3f2a9c "quiet machine" --name base')
    id = only_one(result, "Give an id; `runs` lists them.")
    history.relabel(id, name, notes)
    stored = history.load(id)
    if isinstance(result, Result):
        relabel(result, stored.name, stored.meta.get("notes", ""))
    return stored


@command("%perflab delete 3f2a9c")
def delete(
    results: Annotated[
        Result | str | Iterable[Result | str] | None,
        Option(
            "results, ids, or names that one result has",
            "RESULT ...",
            "words",
            read=readers.result_or_name,
            gather="list",
        ),
    ] = None,
    *,
    name: Annotated[str | None, Option("delete every result with this name", "NAME")] = None,
) -> list[str]:
    """Delete stored results, and give their ids. If one can't be found, none is deleted."""
    from perflab.store.history import history

    ids = [only_one(choice, "Give an id, or use --name to delete them all.") for choice in each_choice(results)]
    if name is not None:
        history.find(name)
        ids += [entry.id for entry in history.entries(name)]
    if not ids:
        raise PerflabError("`delete` needs a result, an id or a name. `runs` lists the stored results.")
    ids = list(dict.fromkeys(ids))
    history.delete(ids)
    return ids
