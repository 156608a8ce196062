import os
from collections.abc import Iterable
from typing import Annotated

from perflab.commands.shared.choosing import open_results
from perflab.commands.shared.defining import command
from perflab.commands.syntax.definition import Option
from perflab.core.errors import PerflabError
from perflab.core.result import Result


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
