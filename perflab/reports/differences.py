"""What changed between two results of one kind."""

from collections.abc import Callable

from perflab.commands.diff.circumstances import warnings_on
from perflab.commands.diff.tables import diff_tables
from perflab.commands.diff.times import diff_times
from perflab.commands.ops.tables import diff_operators
from perflab.commands.profile.diff import diff_profiles
from perflab.commands.size.diff import diff_sizes
from perflab.core.errors import PerflabError
from perflab.core.result import Result, relying_on
from perflab.timing.tables import RACES

# Each takes the earlier result and the later one. Its view and plot are listed under "diff of KIND".
_DIFFERS: dict[str, Callable[[Result, Result], Result]] = {
    "ops": diff_operators,
    "profile": diff_profiles,
    "size": diff_sizes,
    **dict.fromkeys(RACES, diff_times),
}


def difference(a: Result, b: Result) -> Result:
    if a.kind != b.kind:
        raise PerflabError(
            f"`diff` needs two results of one kind. {a.name!r} is of {a.kind} and {b.name!r} of {b.kind}."
        )
    with relying_on(a, b):
        result = _DIFFERS.get(a.kind, diff_tables)(a, b)
        result.findings[:0] = warnings_on(a, b)
    result.kind, result.name = "diff", f"{a.name} → {b.name}"
    result.meta |= {"of": a.kind, "a": {"id": a.id, "name": a.name}, "b": {"id": b.id, "name": b.name}}
    result.meta = {"options": {}, "paired": False} | result.meta
    return result
