from typing import Annotated

from perflab.commands.shared.choosing import only_one
from perflab.commands.shared.defining import command
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option
from perflab.core.errors import PerflabError
from perflab.core.result import Result


@command('%perflab annotate 3f2a9c "on the build server"', "%perflab annotate 3f2a9c --name baseline")
def annotate(
    result: Annotated[
        Result | str,
        Option("a result, an id, or a name that one result has", "RESULT", "word", read=readers.result_or_name),
    ],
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
