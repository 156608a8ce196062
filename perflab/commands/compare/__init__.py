from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated

from perflab.commands.shared.defining import code_command
from perflab.commands.shared.options import Budget, Margin, Name, Sync
from perflab.commands.shared.races import RACE
from perflab.commands.syntax.definition import Option
from perflab.core.result import Result
from perflab.core.snippet import Snippet, title_of


@code_command(
    "%%perflab compare\n# --- loop\nsum(x * x for x in xs)\n# --- numpy\narr @ arr",
    "perflab compare blocks.py",
    kind=replace(RACE, view=".view:code_view"),
)
async def compare(
    variants: Annotated[
        Mapping[str, Callable[[], object]] | Snippet,
        Option("blocks under `# --- name` lines, and an optional `# --- setup`; in a shell, a script", "CODE", "code"),
    ],
    budget: Budget = 1.0,
    *,
    margin: Margin = 0.005,
    sync: Sync = None,
    name: Name = None,
) -> Result:
    """Say whether one piece of code is really faster than another.

    The first is the baseline. All run in short rounds, in random order, and each gets a ratio, a 95% interval
    and a verdict. Blocks see the notebook's variables, but not what the other blocks assign.
    """
    from perflab.commands.compare.racing import race_code

    return await race_code("compare", variants, budget, margin, sync)


@code_command(
    "%perflab time sorted(words)",
    "%%perflab time --budget 5\n# --- setup\nxs = list(range(1000))\n# --- total\nsum(xs)",
    "perflab time 'sum(range(1000))'",
    kind=replace(RACE, view=".view:code_view"),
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
