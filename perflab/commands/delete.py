from collections.abc import Iterable
from typing import Annotated

from perflab.commands.shared.choosing import each_choice, only_one
from perflab.commands.shared.defining import command
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option
from perflab.core.errors import PerflabError
from perflab.core.result import Result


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
