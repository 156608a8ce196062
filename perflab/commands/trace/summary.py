"""The command that goes on from a trace."""

from typing import TYPE_CHECKING, Annotated

from perflab.commands.shared.choosing import open_result
from perflab.commands.shared.defining import command
from perflab.commands.shared.options import ResultOrFile, a_result
from perflab.commands.syntax.definition import Option, refuse_unused
from perflab.core.errors import PerflabError, suggest

if TYPE_CHECKING:
    import pandas as pd

_VIEWS = ("overview", "phases", "operators", "kernels", "communication", "memory", "spans", "cpu", "steps", "names")


@command("%perflab summary --view operators --sort mean --unit ms", "%perflab summary training --by-thread")
def summary(
    result: Annotated[
        ResultOrFile | None, a_result("a result, a name, an id or a file; the latest if not given")
    ] = None,
    view: Annotated[
        str | None,
        Option(f"{', '.join(_VIEWS)} or another table; the main one if not given", "VIEW", choices=lambda: _VIEWS),
    ] = None,
    *,
    sort: Annotated[str | None, Option("a column, such as total, self, mean, calls or name", "COLUMN")] = None,
    by_thread: Annotated[bool, Option("give each thread its own rows", form="switch", flag="--by-thread")] = False,
    unit: Annotated[str, Option("s, ms, us or ns", "UNIT", choices=lambda: ("s", "ms", "us", "ns"))] = "s",
    name: Annotated[str | None, Option("another way to give the result's name", "NAME")] = None,
) -> "pd.DataFrame":
    """Give one of a trace's summaries as a frame: sorted, split by thread, in any unit.

    The tables of other results can be sorted and scaled too.
    """
    from perflab.store.history import history
    from perflab.store.trust import relying_on
    from perflab.timeline import summary as summaries

    if result is not None and name is not None:
        raise PerflabError("`summary` takes one result, not two.")
    chosen = history.last() if result is None and name is None else open_result(name if result is None else result)
    view = next(iter(chosen.tables)) if view is None else str(view).lower()
    if view not in chosen.tables:
        if chosen.kind == "trace" and view in _VIEWS:
            hint = "Trace with --memory. " if view == "memory" else ""
            raise PerflabError(f"{chosen.name!r} has no data for {view!r}. {hint}It has: {', '.join(chosen.tables)}.")
        raise PerflabError(f"No view {view!r} in {chosen.name!r}. {suggest(view, chosen.tables)}")
    if by_thread and chosen.kind != "trace":
        raise PerflabError(f"Only a trace can be split by thread, and {chosen.name!r} is of {chosen.kind}.")
    with relying_on(chosen):
        table = summaries.by_thread(chosen, view) if by_thread else chosen.tables[view]
        arranged = summaries.arrange(table, sort, unit)
    if not any(column.endswith("_s") and not column.endswith("_per_s") for column in table):
        refuse_unused(f"on {view!r}, which has no times", "unit")
    return arranged
