"""What changed between two results of one kind."""

from collections.abc import Callable

from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.profiling.difference import diff_profiles
from perflab.timeline.operator_tables import diff_operators

# Each takes the earlier result and the later one. Its view and plot are listed under "diff of KIND".
_DIFFERS: dict[str, Callable[[Result, Result], Result]] = {
    "ops": diff_operators,
    "profile": diff_profiles,
}


def difference(a: Result, b: Result) -> Result:
    if a.kind != b.kind:
        raise PerflabError(
            f"`diff` needs two results of one kind. {a.name!r} is of {a.kind} and {b.name!r} of {b.kind}."
        )
    if a.kind not in _DIFFERS:
        raise PerflabError(f"`diff` takes results of {' or '.join(_DIFFERS)}, not of {a.kind}.")
    result = _DIFFERS[a.kind](a, b)
    result.kind, result.name = "diff", f"{a.name} → {b.name}"
    result.meta |= {"of": a.kind, "a": {"id": a.id, "name": a.name}, "b": {"id": b.id, "name": b.name}}
    result.meta.setdefault("options", {})
    return result
