from typing import Annotated

from perflab.commands.definition import Option, command
from perflab.core.errors import PerflabError
from perflab.core.result import Result


@command("%perflab load baseline")
def load(
    name_or_id_or_file: Annotated[
        str | None, Option("a name, an id, or the first four or more characters of an id", "RESULT", "word")
    ] = None,
    *,
    name: Annotated[str | None, Option("another way to give the result's name", "NAME")] = None,
) -> Result:
    """Bring back a stored result. Of several with one name, it is the latest."""
    from perflab.store.history import history

    if (name_or_id_or_file is None) == (name is None):
        raise PerflabError("`load` needs one name or id. `runs` lists the stored results.")
    return history.load(history.find(str(name_or_id_or_file if name is None else name)).id)
