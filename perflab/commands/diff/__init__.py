import os
from typing import Annotated

from perflab.commands.shared.choosing import open_result
from perflab.commands.shared.keeping import keep
from perflab.commands.shared.options import Name
from perflab.commands.syntax import readers
from perflab.commands.syntax.definition import Option, command
from perflab.core.result import Result


@command("%perflab diff before after", "%perflab diff old.prof new.prof")
def diff(
    a: Annotated[
        Result | str | os.PathLike[str],
        Option("the earlier one: a result, a name, an id or a file", "BEFORE", "word", read=readers.result_or_name),
    ],
    b: Annotated[
        Result | str | os.PathLike[str], Option("the later one", "AFTER", "word", read=readers.result_or_name)
    ],
    *,
    name: Name = None,
) -> Result:
    """Show what changed between two results of one kind."""
    from perflab.reports.differences import difference

    return keep(difference(open_result(a), open_result(b)), name)
