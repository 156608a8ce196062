from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

from perflab.commands.shared.defining import code_command
from perflab.commands.shared.options import Budget, Margin, Name, Sync
from perflab.commands.shared.races import RACE
from perflab.commands.syntax.definition import Option
from perflab.core.result import Result
from perflab.core.snippet import Snippet, title_of


@code_command(
    "%perflab time sorted(words)",
    "%%perflab time --budget 5\n# --- setup\nxs = list(range(1000))\n# --- total\nsum(xs)",
    "perflab time 'sum(range(1000))'",
    kind=replace(RACE, view="perflab.commands.compare.view:code_view"),
)
async def time(
    fn: Annotated[
        Callable[[], object] | Snippet,
        Option("a statement; `cell` or `cell 7` for an earlier cell; in a shell, a script", "CODE", "code"),
    ],
    budget: Budget = 1.0,
    *,
    margin: Margin = 0.005,
    sync: Sync = None,
    name: Name = None,
) -> Result:
    """Time a piece of code.

    The code runs many times, and what it assigns is not kept. The first call is reported apart, and warm-up
    is left out. Measuring stops early once the median is known to within the margin.
    """
    from perflab.commands.compare.racing import race_code

    return await race_code("time", fn if isinstance(fn, Snippet) else {title_of(fn): fn}, budget, margin, sync)
